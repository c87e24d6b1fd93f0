package agent

import (
	"context"
	"strings"

	"go.uber.org/zap"

	"github.com/lastcall-project/lastcall/internal/drain"
	"github.com/lastcall-project/lastcall/internal/engine"
	"github.com/lastcall-project/lastcall/internal/peers"
	"github.com/lastcall-project/lastcall/internal/sequence"
	"github.com/lastcall-project/lastcall/internal/undo"
)

// restore carries out a Restore, a Sweep or an Uncordon.
func (a *Agent) restore(ctx context.Context, t *task) result {
	kind := t.Task.Kind
	// A session of its own sees the cluster as it is now, not as a watch last left it.
	session := a.engine.Open()
	defer session.Close()
	party := a.storedParty()
	r := engine.Restoration{
		Hooks: a.Config.Hooks, Run: a.hookRun(t, party), HealthWait: a.Config.Restore.HealthWait,
		Holds:       func(h undo.Holder) bool { return a.holds(ctx, t, party.Leaving, h) },
		OnlyIfFound: kind != sequence.Restore,
		Report:      func(restored engine.Restored) { a.post(func() { a.narrateRestored(restored) }) },
	}
	if a.group == nil {
		if kind == sequence.Uncordon {
			return result{}
		}
		return result{err: session.Restore(ctx, r)}
	}

	defer a.group.Widen()()
	if kind == sequence.Restore && !t.run.Released {
		a.awaitCompanions(ctx, t)
	}
	if err := session.Uncordon(ctx, r); err != nil || kind == sequence.Uncordon {
		return result{err: err}
	}
	if err := session.Restore(ctx, r); err != nil {
		return result{err: err}
	}
	if t.run.Booted {
		a.restoredBoot.Store(true)
	}
	// The sweeps that follow catch the pods whose replacements come late.
	if a.restoredBoot.Load() && a.Config.Restore.ClearDeadPods {
		a.clearDeadPods(ctx, session)
	}
	return result{}
}

// holds says whether a holder's changes must stay through this restore.
func (a *Agent) holds(ctx context.Context, t *task, leaving []string, h undo.Holder) bool {
	if t.run.Released && a.releaseAll.Load() {
		return false
	}
	if node, manual := strings.CutPrefix(h.ID, manualPrefix); manual {
		return !t.run.Released || node != a.Node() && node != leaving[0]
	}
	if a.group == nil {
		return false
	}
	roster := a.group.Look(ctx)
	if t.Task.Kind == sequence.Uncordon && h.ID == roster.Self.Holder {
		return false
	}
	return roster.Holds(h, a.Config.Restore.PeerWait)
}

// awaitCompanions keeps all the workloads from landing on the first node back.
func (a *Agent) awaitCompanions(ctx context.Context, t *task) {
	limited, cancel := context.WithTimeout(ctx, a.Config.Restore.PeerWait)
	defer cancel()
	alone := len(a.storedParty().Leaving) == 1
	var away string
	err := a.group.Await(limited, func(r peers.Roster) bool {
		if r.Err != nil {
			return alone
		}
		if now := strings.Join(r.Away(t.run.Booted), ", "); now != away {
			if away = now; now != "" {
				a.post(func() { a.narrate(sequence.Note{Text: "restore waits for " + now}) })
			}
		}
		return away == ""
	})
	if err != nil && ctx.Err() == nil {
		a.Log.Warn("restoring without the nodes that are not back", zap.String("nodes", away))
	}
}

func (a *Agent) clearDeadPods(ctx context.Context, session *engine.Session) {
	limited, cancel := context.WithTimeout(ctx, rosterLimit*5)
	defer cancel()
	cleared, err := drain.ClearDead(limited, session.View(), a.Node())
	if len(cleared) > 0 {
		a.Log.Info("cleared the dead pods of the shutdown", zap.Stringers("pods", cleared))
	}
	if err != nil && ctx.Err() == nil {
		a.Log.Warn("cannot clear the dead pods of the shutdown", zap.Error(err))
	}
}
