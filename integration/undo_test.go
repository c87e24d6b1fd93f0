package integration

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/standin/kubelet"
	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

func TestUndoWaitsForAHibernationThatBeginsWhileItIsRefused(t *testing.T) {
	s := newScenario(t)
	s.database("db", 3)
	s.watch()
	s.Operator.StopLoop()
	s.power("OB")
	s.await("the database is annotated", func() error {
		cluster, err := s.Database(t.Context(), "db")
		return want("annotation", cluster.Annotations[operator.Hibernation], "on", err)
	})
	s.must(s.Operator.StopWebhook())
	s.power("OL")
	s.await("the undo is refused", s.logged("cannot restore yet", "webhook"))

	s.Kubelet.Inject("db-1", kubelet.SlowToStop)
	s.Operator.StartLoop()
	s.await("the hibernation has begun", s.hibernation("db", operator.WaitingPodsDeletion))
	s.await("the service has seen that", s.logged("letting its hibernation finish"))
	s.must(s.Operator.StartWebhook())
	s.keep("the hibernation goes on", s.hibernation("db", operator.WaitingPodsDeletion))
	s.Kubelet.Cure("db-1", kubelet.SlowToStop)
	s.expectRestored(0)
}

func TestRestoreByHandAfterARehearsalCallsNoHost(t *testing.T) {
	s := newScenario(t)
	s.watch()
	s.power("OB LB")
	s.must(s.UPS.SetFSD())
	s.shutdown()
	s.await("the service has seen FSD", s.logged("forced shutdown"))
	s.must(s.Service.Stop())
	s.must(s.UPS.Set(map[string]string{"ups.status": "OL"}))
	s.Machine.Boot()

	s.restoreByHand()
	s.start()
	s.keep("the host is not called again", s.hostCalls(1))
}

// folderHook makes a folder, and removes it again if it is empty.
func (s *scenario) folderHook() (hook string, gone func() error) {
	folder := s.Service.Path("stopped")
	hook = fmt.Sprintf(`apiVersion: v1alpha1
kind: Hook
name: outside
command: {do: {command: [mkdir, -p, %[1]q]}, undo: {command: [rmdir, %[1]q]}, undoFor: 1s, interval: 200ms}
`, folder)
	return hook, func() error {
		if _, err := os.Stat(folder); !errors.Is(err, fs.ErrNotExist) {
			return errors.New("the undo has not run")
		}
		return nil
	}
}

func TestUndoThatFailsStaysOwed(t *testing.T) {
	s := newScenario(t)
	hook, undone := s.folderHook()
	s.configure(hook, "restore: {onMains: 1h}")
	s.start()
	s.hold()
	s.must(os.WriteFile(s.Service.Path("stopped/obstacle"), nil, 0o600))
	s.power("OL")
	s.await("the service has seen mains", s.logged("restore waits"))

	result, err := s.Service.Run(t.Context(), "restore")
	s.must(want("exit code", result.ExitCode, 1, err))
	if !strings.Contains(result.Stderr, "hook outside is not undone") {
		t.Fatalf("it says: %s%s", result.Stdout, result.Stderr)
	}
	s.must(os.Remove(s.Service.Path("stopped/obstacle")))
	s.restoreByHand()
	s.must(undone())
}

func TestHostUndoDoesNotWaitForTheAPIServer(t *testing.T) {
	s := newScenario(t)
	hook, undone := s.folderHook()
	s.configure(hook)
	s.start()
	s.hold()
	s.must(s.Link.Refuse())
	s.power("OL")
	s.await("the command's undo has run", undone)
	s.must(s.Link.Pass())
	s.expectRestored(0)
}
