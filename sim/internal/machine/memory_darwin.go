package machine

import "golang.org/x/sys/unix"

// systemMemory counts all as free, since macOS compresses and swaps out what other programs hold.
func systemMemory() Memory {
	total, err := unix.SysctlUint64("hw.memsize")
	if err != nil {
		return Memory{}
	}
	return Memory{Total: int64(total), Free: int64(total), Owner: "this machine"}
}
