package replay

import "syscall"

func peakMemory() *int64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		return nil
	}
	return &usage.Maxrss
}
