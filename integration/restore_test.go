package integration

import (
	"errors"
	"os"
	"testing"
)

func (s *scenario) restoreByHand() {
	s.t.Helper()
	result, err := s.Service.Run(s.t.Context(), "restore")
	if err != nil || result.ExitCode != 0 {
		s.t.Fatalf("lastcall restore: %v, exit code %d\n%s%s", err, result.ExitCode, result.Stdout, result.Stderr)
	}
	// It must not report success early.
	s.must(s.Matches(s.t.Context(), s.before))
}

func TestRestoreCommandWithARunningService(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch("restore: {onMains: 1h}")
	s.hold()
	s.power("OL CHRG")
	s.keep("the service waits out its hour", s.running())

	s.restoreByHand()
	s.expectRestored(0)
	s.keep("the service does not stop it again", s.running("db-1"))
}

func TestRestoreCommandWithoutAService(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch("restore: {onMains: 1h}")
	s.drainSlowly()
	s.Service.Kill()
	s.power("OL CHRG")

	s.restoreByHand()
	s.expectAsBefore()
	s.restoreByHand()

	s.start()
	s.keep("the service does not take up the old run", func() error {
		return errors.Join(s.Matches(t.Context(), s.before), s.hostCalls(0)())
	})
}

func TestRestoreCommandWithoutAJournal(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch()
	s.power("OB LB")
	s.orderlyShutdown()
	s.Service.Kill()
	s.power("OL CHRG")
	s.must(os.RemoveAll(s.Service.Path("state")))

	s.restoreByHand()
	s.expectAsBefore()
}

func TestRemovedHookIsStillUndone(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch()
	s.hold()

	s.must(s.Service.Stop())
	s.must(s.Edit("", timers))
	s.power("OL CHRG")
	s.start()
	s.expectRestored(0)
}
