package patroni

import (
	"fmt"

	"github.com/lastcall-project/lastcall/hooks/internal/memo"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

type recovering struct {
	Asked    bool
	Silences int
	Why      string
	Pause    memo.Pause
}

// healthy asks Patroni, since Spilo's pods have no readiness probe by default.
func (h *clusters) healthy(t hook.Target, c cluster) (hook.Step, error) {
	want := max(c.instances(), int(c.manifest.Int("spec", countField(zalando))))
	if want == 0 {
		return hook.Step{Done: true}, nil
	}
	return memo.Keep(t, func(s *recovering) (hook.Step, error) {
		if s.Asked {
			s.Asked, s.Pause = false, memo.PauseFor(t, lookInterval)
			if v, err := seen(t.Results); err != nil {
				s.Why, s.Silences = err.Error(), s.Silences+1
			} else {
				s.Why = ailment(v, c, want)
			}
			return hook.Step{Done: s.Why == "", Why: s.Why}, nil
		}
		if s.Pause.Lasts(t) {
			return hook.Step{Why: s.Why}, nil
		}
		look := h.look(c, s.Silences)
		if look == nil {
			return hook.Step{Why: "waiting for a member to run"}, nil
		}
		if s.Why == "" {
			s.Why = "asking Patroni about its members"
		}
		s.Asked = true
		return hook.Step{Why: s.Why, Do: look}, nil
	})
}

func ailment(v view, c cluster, want int) string {
	up := 0
	for _, m := range v.Members {
		if m.up() && c.pod(m.Name).Ready() {
			up++
		}
	}
	leader, _ := v.leader()
	switch {
	case v.Pause:
		return "Patroni is paused; run patronictl resume"
	case !leader.up():
		return "waiting for a leader"
	case up < want:
		return fmt.Sprintf("%d of %d members are running", up, want)
	}
	return ""
}
