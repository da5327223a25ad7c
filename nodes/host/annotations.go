package host

// DurationAnnotation says how long a pod runs before it succeeds. Without it a pod runs for ever.
const DurationAnnotation = "fleetsim.io/duration"

// ShutdownAnnotation says how long a pod's containers take to exit after SIGTERM.
const ShutdownAnnotation = "fleetsim.io/shutdown"

// MemoryUseAnnotation says how much memory a pod's first container uses. No resize takes its limit that low.
const MemoryUseAnnotation = "fleetsim.io/memory-use"

// FilesAnnotation says how many files a PersistentVolumeClaim holds, as a quantity such as 3M.
const FilesAnnotation = "fleetsim.io/files"
