package agent

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/lastcall-project/lastcall/internal/drain"
	"github.com/lastcall-project/lastcall/internal/engine"
	"github.com/lastcall-project/lastcall/internal/peers"
	"github.com/lastcall-project/lastcall/internal/sequence"
	"github.com/lastcall-project/lastcall/internal/undo"
)

const uncordonAgain = 5 * time.Second

var errBlind = errors.New("some places could not be looked at")

// restore carries out a Restore, a Sweep or an Uncordon.
func (a *Agent) restore(ctx context.Context, t *task) result {
	kind := t.Task.Kind
	// A session of its own sees the cluster as it is now, not as a watch last left it.
	session := a.engine.Open()
	defer session.Close()
	party := a.storedParty()
	// There was no run, or one that never got the lock.
	idle := party.Holder == "" || a.group != nil && party.Scope == "" && t.run.Goal != sequence.Power
	var kept sync.Map
	r := engine.Restoration{
		Hooks: a.Config.Hooks, Run: a.hookRun(t, party), HealthWait: a.Config.Restore.HealthWait,
		Holds: func(h undo.Holder) bool {
			held := a.holds(ctx, t, party.Leaving, h, everyPeer)
			if _, told := kept.Load(h.ID); held && !told {
				kept.Store(h.ID, true)
				a.post(func() { a.follow(Progress{KeptFor: h.ID}) })
			}
			return held
		},
		Forget:      t.run.Released && a.releaseAll.Load(),
		OnlyIfFound: kind != sequence.Restore || idle,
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
	// Other services have no say in this node's cordon.
	cordon := r
	cordon.Holds = func(h undo.Holder) bool {
		return a.holds(ctx, t, party.Leaving, h, func(p peers.Peer) bool { return p.Remote || p.Node == a.Node() })
	}
	if kind == sequence.Uncordon {
		return result{err: session.Uncordon(ctx, cordon)}
	}
	uncordoned := make(chan struct{})
	r.Uncordoned = uncordoned
	retrying, stopRetrying := context.WithCancel(ctx)
	defer stopRetrying()
	go func() {
		// It fails only when ctx ends, which is checked below.
		_ = session.Uncordon(ctx, cordon)
		close(uncordoned)
		// If it was refused, the waves would wait for pods that have no node.
		for session.Blind() && retrying.Err() == nil {
			select {
			case <-retrying.Done():
			case <-time.After(uncordonAgain):
				_ = session.Uncordon(retrying, cordon)
			}
		}
	}()
	err := session.Restore(ctx, r)
	if <-uncordoned; err != nil || ctx.Err() != nil {
		return result{err: ctx.Err()}
	}
	a.witness.Unmark(ctx, cordon.Holds)
	if t.run.Booted {
		a.restoredBoot.Store(true)
	}
	// The sweeps that follow catch the pods whose replacements come late.
	if a.restoredBoot.Load() && a.Config.Restore.ClearDeadPods {
		a.clearDeadPods(ctx, session)
	}
	// A restore ends all the same, since sweeps follow it.
	if kind == sequence.Sweep && session.Blind() {
		return result{err: errBlind}
	}
	return result{}
}

func everyPeer(peers.Peer) bool { return true }

// holds says whether a holder's changes must stay through this restore.
func (a *Agent) holds(ctx context.Context, t *task, leaving []string, h undo.Holder, counts func(peers.Peer) bool) bool {
	var releasing []string
	if t.run.Released {
		if a.releaseAll.Load() {
			return false
		}
		releasing = slices.Concat(a.holders.releasing(), []string{a.Node()})
	}
	node, manual := strings.CutPrefix(h.ID, manualPrefix)
	ends := t.run.Released && (node == leaving[0] || slices.Contains(releasing, node))
	if manual && !ends {
		return true
	}
	if a.group == nil {
		return false
	}
	roster := a.group.Look(ctx).Without(func(p peers.Peer) bool {
		return !counts(p) || p.Remote == a.Remote && slices.Contains(releasing, p.Node)
	})
	switch {
	case manual:
		return roster.Keeps(h)
	case t.Task.Kind == sequence.Uncordon && h.ID == roster.Self.Holder:
		return false
	case roster.Holds(h, a.Config.Restore.PeerWait) || t.Task.Kind == sequence.Sweep && roster.Restores(h):
		a.holders.await(h)
		return true
	}
	return false
}

// holders is what restores and the loop tell each other.
type holders struct {
	mu sync.Mutex
	// awaited are those for whom a restore has left something, which may be a
	// cordon or an action that no other node can undo.
	awaited map[string]undo.Holder
	// together names the nodes whose runs a person is ending at once.
	together []string
}

func (s *holders) await(h undo.Holder) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.awaited == nil {
		s.awaited = map[string]undo.Holder{}
	}
	s.awaited[h.ID] = h
}

// freed forgets the awaited holders that hold no more, and says if there were any.
func (s *holders) freed(holds func(undo.Holder) bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := len(s.awaited)
	maps.DeleteFunc(s.awaited, func(_ string, h undo.Holder) bool { return !holds(h) })
	return len(s.awaited) < before
}

func (s *holders) release(nodes []string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.together = nodes
}

func (s *holders) releasing() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.together
}

// awaitCompanions keeps all the workloads from landing on the first node back.
func (a *Agent) awaitCompanions(ctx context.Context, t *task) {
	limited, cancel := context.WithTimeout(ctx, a.Config.Restore.PeerWait)
	defer cancel()
	leaving := a.storedParty().Leaving
	var away string
	err := a.group.Await(limited, func(r peers.Roster) bool {
		if r.Err != nil {
			return len(leaving) == 1
		}
		r = r.Without(func(p peers.Peer) bool { return p.Dead() && !slices.Contains(leaving, p.Node) })
		if now := strings.Join(r.Away(t.run.Booted), ", "); now != away {
			if away = now; now != "" {
				a.post(func() { a.narrate(sequence.Note{Text: "restore waits for " + now}) })
			}
		}
		return away == ""
	})
	if err != nil && ctx.Err() == nil && away != "" {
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
