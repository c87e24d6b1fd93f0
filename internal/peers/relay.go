package peers

import (
	"slices"

	"github.com/lastcall-project/lastcall/internal/sequence"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// If all nodes watched all Leases, the API server's work would grow with the square
// of their number. So the workers of a large outage follow one peer, their relay,
// which says which barriers all have come to and whether any has committed. A relay
// orders nothing and is not elected: a node that cannot use it watches all Leases again.

// smallSet is the largest leaving set in which every node watches every other.
const smallSet = 8

// mayFollow is false when a restore is near, since that waits for each peer by name.
func (s Status) mayFollow() bool {
	return s.halting() || s.Goal == sequence.Power && s.InRun() && s.OnBattery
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
	// Each follows a higher rank or an earlier name, so there is no circle.
	best := Peer{Status: r.Self}
	for _, p := range r.Peers {
		if r.canRelay(p) && r.betterRelay(p, best) {
			best = p
		}
	}
	if best.Node == r.Self.Node || best.unwatched {
		return ""
	}
	return best.Node
}

func (r Roster) betterRelay(p, other Peer) bool {
	switch rank, otherRank := r.rank(p.Status), r.rank(other.Status); {
	case rank != otherRank:
		return rank > otherRank
	case p.unwatched != other.unwatched:
		return other.unwatched
	}
	return p.Node < other.Node
}

func (r Roster) canRelay(p Peer) bool {
	outage := p.Goal == "" || p.Goal == sequence.Power
	// A host that is stopping will say no more.
	spent := p.Accepted && (!p.Heard || p.Cleared < len(sequence.Barriers))
	return p.Relays && p.Follows == "" && r.sameUPS(p) && outage && !spent && !p.Dead() && !r.removed(p) && !r.longGone(p)
}

// followed returns this node's relay.
func (r Roster) followed() (Peer, bool) {
	i := slices.IndexFunc(r.Peers, func(p Peer) bool { return p.isServiceOf(r.Self.Follows) })
	if i < 0 {
		return Peer{}, false
	}
	return r.Peers[i], true
}

// relayed is this node's status with what its followers need. Without any it says
// nothing, which saves a small set the writes.
func (r Roster) relayed() Status {
	status := r.Self
	status.Cleared, status.SeesCommit = 0, false
	if !slices.ContainsFunc(r.Peers, func(p Peer) bool { return p.Follows == status.Node }) {
		return status
	}
	if status.SeesCommit = r.seesCommit(); status.Goal == sequence.Power {
		status.Cleared = status.Reached
	}
	for status.Cleared > 0 && len(r.lagging(status.Cleared)) > 0 {
		status.Cleared--
	}
	return status
}

// notCleared is whom a power run waits for, by a relay's word, before it passes so many barriers.
func (p Peer) notCleared(count int) []string {
	// A Lease that has not been seen to change may speak of an earlier outage.
	if p.Heard && p.Cleared >= count {
		return nil
	}
	return []string{p.Node + " or a node that it waits for"}
}
