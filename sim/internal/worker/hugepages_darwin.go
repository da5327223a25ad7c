package worker

// adviseHugePages has nothing to ask of macOS, which has no transparent huge pages.
func adviseHugePages(int64) {}
