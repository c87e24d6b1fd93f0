package agent

import (
	"context"
	"slices"
	"time"

	"github.com/lastcall-project/lastcall/internal/journal"
	"github.com/lastcall-project/lastcall/internal/power"
	"github.com/lastcall-project/lastcall/internal/sequence"
	"github.com/lastcall-project/lastcall/internal/status"
)

// firstReadingWait is how long an idle service's first Lease waits for a reading,
// since its next one is a minute away.
const firstReadingWait = time.Second

// ShowFindings has Status and the Lease carry findings. latest must not block.
func (a *Agent) ShowFindings(latest func() []status.Finding) { a.findings.Store(&latest) }

// Status says how the node stands.
func (a *Agent) Status() status.Node {
	service := status.Running
	if a.byHand {
		service = status.Stopped
	}
	var node status.Node
	a.Journal.View(func(j *journal.Journal) { node = status.FromJournal(a.Node(), service, j) })

	snapshot, now := a.Snapshot(), a.SinceBoot()
	state := snapshot.State
	node.UPS = []status.UPS{}
	for i, supply := range state.Power.Supplies[:min(len(state.Power.Supplies), len(snapshot.UPS))] {
		ups := status.Reading(supply, now)
		if health := snapshot.UPS[i]; health.Err != nil {
			ups.Status, ups.Charge, ups.RuntimeSeconds, ups.Problem = "", nil, nil, health.Err.Error()
		} else if health.LoginErr != nil {
			ups.Problem = "the login is refused: " + health.LoginErr.Error()
		}
		node.UPS = append(node.UPS, ups)
	}
	if state.Phase == sequence.Holding && state.Run.Goal == sequence.Power {
		node.WaitsFor = state.Power.Judge(Policy(a.Config).Power, now).Waiting
	}
	if deadline, timed := state.Deadline(); timed && !state.Run.Accepted && state.Phase != sequence.Restoring {
		node.HostCallInSeconds = new(int(max(0, deadline-now).Seconds()))
	}
	if latest := a.findings.Load(); latest != nil {
		node.Findings = (*latest)()
	}
	return node
}

// describer returns the source of the Lease's text for people.
func (a *Agent) describer() func(context.Context) string {
	patience := time.Now().Add(firstReadingWait)
	unread := func() bool {
		state := a.Snapshot().State
		return !a.byHand && state.Phase == sequence.Watching &&
			slices.ContainsFunc(state.Power.Supplies, func(s power.SupplyState) bool { return s.Status == "" })
	}
	return func(ctx context.Context) string {
		for time.Now().Before(patience) && ctx.Err() == nil && unread() {
			time.Sleep(firstReadingWait / 20)
		}
		var places []status.Place
		a.Journal.View(func(j *journal.Journal) { places = status.Places(a.Config.Hooks, j.Claims) })
		return status.Detail(a.Status(), places)
	}
}
