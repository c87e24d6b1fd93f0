//go:build !linux

package nut

import "net"

// watchFlood does nothing on a workstation, where go.nut's read deadline is the only bound.
func watchFlood(*net.TCPConn) (finish func() bool) { return func() bool { return false } }
