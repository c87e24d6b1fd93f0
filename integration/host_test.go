package integration

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
	"github.com/lastcall-project/lastcall/integration/internal/standin/machined"
)

func TestHostCallIsRepeatedUntilItIsSeen(t *testing.T) {
	s := newScenario(t)
	s.watch()
	s.Machine.RefuseCalls(1)
	s.Machine.DropCalls(1)

	s.power("OB LB")
	s.await("a refused and a dropped call are followed by a third", s.hostCalls(3))
	s.keep("there is no fourth", s.hostCalls(3))
}

func TestHostCallWhoseReplyWasLostIsNotRepeated(t *testing.T) {
	s := newScenario(t)
	s.watch()
	s.Machine.LoseReplies(1)

	// A second Shutdown would cut the kubelet's graceful stop short.
	s.power("OB LB")
	s.orderlyShutdown()
	rig.Consistently(t, 2*quiet, "the call is not repeated", s.hostCalls(1))
}

func TestCommandDriver(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	calls := s.Service.Path("calls")
	const failsOnce = `echo "$LASTCALL_ACTION ${LASTCALL_CAUSE:+with a cause}" >>"$0"; [ "$(wc -l <"$0")" -gt 1 ]`
	s.watch(fmt.Sprintf("host: {driver: command, socket: null, command: [/bin/sh, -c, %q, %q]}", failsOnce, calls))
	calledTwice := func() error {
		text, err := os.ReadFile(calls)
		return want("calls", string(text), strings.Repeat("poweroff with a cause\n", 2), err)
	}

	s.power("OB LB")
	s.await("the command has failed and then succeeded", calledTwice)
	s.expectStopsBeforeCordon("db-1")
	s.keep("it is not run again", calledTwice)
	s.must(s.Service.Restart())
	s.await("the service is logged in", s.loggedIn)
	s.keep("not even after a restart", calledTwice)

	s.cycle("OL CHRG")
	s.expectRestored(0)
}

func TestRebootActionPowersOffIfTheBatteryIsStillGoing(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch("host: {action: reboot}")

	s.power("OB LB")
	s.await("the host is called", s.hostCalls(1))
	if call := s.HostCalls()[0]; call.Method != machined.Reboot || call.Force || !call.Cordoned || len(call.Databases) > 0 {
		t.Fatalf("the first call was %+v, want an orderly Reboot", call)
	}

	s.cycle("OB LB")
	s.await("the host is called again", s.hostCalls(2))
	if call := s.HostCalls()[1]; call.Method != machined.Shutdown {
		t.Fatalf("the second call was %+v, want a Shutdown", call)
	}
	s.must(want("times that the database had to stop", len(s.Kubelet.Stops()), 1, nil))

	s.cycle("OL CHRG")
	s.expectRestored(2)
}

func TestSystemdIsNotifiedWhileEverythingElseHangs(t *testing.T) {
	s := newScenario(t)
	socket, err := net.ListenPacket("unixgram", s.Service.Path("notify.sock"))
	s.must(err)
	rig.CloseAfter(t, socket)
	receive := func(message string) {
		t.Helper()
		s.must(socket.SetReadDeadline(time.Now().Add(rig.Patience)))
		for buffer := make([]byte, 4096); ; {
			n, _, err := socket.ReadFrom(buffer)
			if err != nil {
				t.Fatalf("waiting for %s: %v", message, err)
			}
			if slices.Contains(strings.Split(string(buffer[:n]), "\n"), message) {
				return
			}
		}
	}

	s.configure(s.DatabaseHook())
	s.NUT.Freeze()
	s.must(s.Link.Freeze())
	s.Service.Env = []string{"NOTIFY_SOCKET=" + socket.LocalAddr().String(), "WATCHDOG_USEC=2000000"}
	s.must(s.Service.Start())
	receive("READY=1")
	for range 5 {
		receive("WATCHDOG=1")
	}
	s.must(errors.Join(s.Service.Stop(), s.hostCalls(0)()))
}
