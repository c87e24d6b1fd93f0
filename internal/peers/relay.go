package peers

import (
	"cmp"
	"slices"

	"github.com/lastcall-project/lastcall/internal/sequence"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// If all nodes watched all Leases, the API server's work would grow with the square
// of their number. So the workers of a large outage follow one peer, their relay,
// which says which barriers all have come to. A relay orders nothing and is not
// elected: a node that cannot use its relay watches all Leases again.

// smallSet is the largest leaving set in which every node watches every other.
const smallSet = 8

// mayFollow is false once the halt may be called off: any peer's commit counts then.
func (s Status) mayFollow() bool {
	return s.Goal == sequence.Power && s.InRun() && (s.Committed || s.OnBattery && !s.Paused)
}

// relay chooses the peer to follow, if any. It needs a look at all peers.
func (r Roster) relay() string {
	// Those that wait for their turn need to see who is ahead.
	if !r.Self.mayFollow() || r.rank(r.Self) > 0 || r.NodesErr != nil {
		return ""
	}
	// A scope that can still widen depends on the nodes that stay.
	if leaving, scope := r.Outage(); len(leaving) <= smallSet || scope != hook.ScopeCluster {
		return ""
	}
	// All choose by one order, so the first in it follows nobody.
	best := r.Self
	for _, p := range r.Peers {
		if r.canRelay(p) && cmp.Or(cmp.Compare(r.rank(best), r.rank(p.Status)), cmp.Compare(p.Node, best.Node)) < 0 {
			best = p.Status
		}
	}
	if best.Node == r.Self.Node {
		return ""
	}
	return best.Node
}

func (r Roster) canRelay(p Peer) bool {
	outage := p.Goal == "" || p.Goal == sequence.Power
	// A host that is stopping will say no more.
	spent := p.Accepted && (!p.Heard || p.Cleared < len(sequence.Barriers))
	return p.Relays && p.Follows == "" && r.sameUPS(p) && outage && !spent && !p.Dead() && !r.removed(p) && !r.longGone(p)
}

// followed returns this node's relay.
func (r Roster) followed() (Peer, bool) {
	i := slices.IndexFunc(r.Peers, func(p Peer) bool { return !p.Remote && p.Node == r.Self.Follows })
	if i < 0 {
		return Peer{}, false
	}
	return r.Peers[i], true
}

// cleared counts the barriers that this node and all its live companions have come
// to. It is 0 while nobody follows this node, which saves a small set the writes.
func (r Roster) cleared() int {
	if r.Self.Goal != sequence.Power || !slices.ContainsFunc(r.Peers, func(p Peer) bool { return p.Follows == r.Self.Node }) {
		return 0
	}
	count := r.Self.Reached
	for count > 0 && len(r.lagging(count)) > 0 {
		count--
	}
	return count
}

// lagging is whom a power run waits for, by a relay's word, before it passes so many barriers.
func (p Peer) lagging(count int) []string {
	switch {
	// A Lease that has not been seen to change may speak of an earlier outage.
	case !p.Heard || p.Reached < count:
		return []string{p.Node}
	case p.Cleared < count:
		return []string{"the nodes that " + p.Node + " waits for"}
	}
	return nil
}
