package planned

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-project/lastcall/internal/agent"
	"github.com/lastcall-project/lastcall/internal/power"
	"github.com/lastcall-project/lastcall/internal/sequence"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// An agent that runs elsewhere has the boot id "own/mark/node's". A boot of its
// own machine restarts its timers, and so counts as a boot too. The mark changes
// when a halt is given up.

// RemoteBootID is the boot id of such an agent, given the one that it has stored.
// Either of own and node may be unknown.
func RemoteBootID(stored, own, node string) string {
	parts := strings.SplitN(stored, "/", 3)
	if len(parts) < 3 {
		parts = make([]string, 3)
	}
	for i, known := range []string{own, "", node} {
		if known != "" {
			parts[i] = known
		}
	}
	return strings.Join(parts, "/")
}

// FollowBoots tells an agent that guards a node from elsewhere of that node's boots.
func FollowBoots(ctx context.Context, a *agent.Agent) {
	go giveUpOnAbsentHost(ctx, a)
	WatchNode(ctx, a.Kube(), a.Node(), func(node hook.Object) {
		// The snapshot may be from before the agent's start, and so from an earlier boot of this machine.
		own, _, _ := strings.Cut(a.BootID, "/")
		stored := a.Snapshot().State.BootID
		if now := RemoteBootID(stored, own, BootID(node)); now != stored {
			a.Booted(now)
		}
	})
}

// giveUpOnAbsentHost ends the calls to a host that cannot be reached once mains is
// back. It was off already, or lost its power, and would be stopped as it boots.
func giveUpOnAbsentHost(ctx context.Context, a *agent.Agent) {
	ticker := time.NewTicker(pollEvery)
	defer ticker.Stop()
	var since time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		state := a.Snapshot().State
		switch _, called := state.Tasks[string(sequence.CallHost)]; {
		case !called || state.Run.Accepted || state.Run.Goal != sequence.Power:
			since = time.Time{}
		case since.IsZero():
			since = time.Now()
		case time.Since(since) >= a.Config.Host.Reserve && !slices.ContainsFunc(state.Power.Supplies, func(u power.SupplyState) bool { return u.OnBattery }):
			a.Log.Warn("the host has not taken the call, and mains is back; it is taken to have been off")
			parts := strings.SplitN(state.BootID, "/", 3)
			a.Booted(parts[0] + "/" + rand.Text() + "/" + agent.HostBoot(state.BootID))
		}
	}
}
