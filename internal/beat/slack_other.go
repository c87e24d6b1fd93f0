//go:build !linux

package beat

// Relax does nothing on a workstation.
func Relax() {}
