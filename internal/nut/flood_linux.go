package nut

import (
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const floodCheckEvery = 20 * time.Millisecond

// watchFlood closes conn if more than a reply's worth arrives on it before the
// returned function is called, which reports whether that happened.
func watchFlood(conn *net.TCPConn) (finish func() bool) {
	var (
		mu                sync.Mutex
		timer             *time.Timer
		finished, flooded bool
	)
	limit := bytesReceived(conn) + maxReply
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(floodCheckEvery, func() {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case finished:
		case bytesReceived(conn) > limit:
			flooded = true
			_ = conn.Close()
		default:
			timer.Reset(floodCheckEvery)
		}
	})
	return func() bool {
		mu.Lock()
		defer mu.Unlock()
		finished = true
		timer.Stop()
		return flooded
	}
}

func bytesReceived(conn *net.TCPConn) (count uint64) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Control(func(fd uintptr) {
		if info, err := unix.GetsockoptTCPInfo(int(fd), unix.IPPROTO_TCP, unix.TCP_INFO); err == nil {
			count = info.Bytes_received
		}
	})
	return count
}
