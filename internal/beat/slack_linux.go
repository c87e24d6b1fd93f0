package beat

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Relax lets the kernel end the process's timers up to a millisecond late. Go's
// monitor thread otherwise naps for 20 µs at a time whenever the service is awake.
func Relax() {
	// It fails in a build with cgo, which only costs some processor time.
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(time.Millisecond), 0)
}
