package call

import (
	"context"
	"time"

	"github.com/lastcall-project/lastcall/hooks/internal/memo"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// Probe is a hook that repeats one call until it succeeds.
type Probe struct {
	call     *Call
	interval time.Duration
}

// NewProbe makes the hook.
func NewProbe(c *Call, interval time.Duration) *Probe {
	c.defaultTimeout(probeTimeout)
	return &Probe{call: c, interval: interval}
}

// Needs declares what the call needs.
func (h *Probe) Needs() []hook.Need { return h.call.Needs() }

// Targets returns the one target.
func (h *Probe) Targets(context.Context, hook.Reader, hook.Run) ([]hook.Target, error) {
	return h.call.anywhere(), nil
}

// Next makes the call, or waits for the next attempt.
func (h *Probe) Next(ctx context.Context, r hook.Reader, run hook.Run, t hook.Target, goal hook.Goal) (hook.Step, error) {
	if goal == hook.Undo || goal == hook.Healthy {
		return hook.Step{Done: true}, nil
	}
	return memo.Keep(t, func(p *polling) (hook.Step, error) {
		return p.next(ctx, r, run, t, h.call, h.interval)
	})
}

// anywhere is a target that is no object, so that it outlives any one pod.
func (c *Call) anywhere() []hook.Target {
	if c.in != nil {
		return []hook.Target{{Ref: hook.Ref{Name: c.in.String()}}}
	}
	return []hook.Target{{Ref: hook.Ref{Name: c.Host}}}
}

// polling is the state of a call that is repeated until it succeeds.
type polling struct {
	Asked, Succeeded bool
	Problem          string
	Pause            memo.Pause
}

func (p *polling) next(ctx context.Context, r hook.Reader, run hook.Run, t hook.Target, c *Call, interval time.Duration) (hook.Step, error) {
	if p.Asked {
		p.Problem, _ = c.Problem(ctx, t.Results)
		p.Asked, p.Succeeded, p.Pause = false, p.Problem == "", memo.PauseFor(t, interval)
	}
	if p.Succeeded {
		return hook.Step{Done: true, Why: c.Label + ": succeeded"}, nil
	}
	why := withProblem(c.Label+" until it succeeds", p.Problem)
	if p.Pause.Lasts(t) {
		return hook.Step{Why: why}, nil
	}
	action, whyNot, err := c.Action(ctx, r, run, t)
	if action == nil {
		return hook.Step{Why: whyNot}, err
	}
	p.Asked = true
	return hook.Step{Why: why, Do: []hook.Action{action}}, nil
}

// withProblem keeps the last cause in view, since a timeout reports the last Why.
func withProblem(why, problem string) string {
	if problem == "" {
		return why
	}
	return why + "; last time: " + problem
}
