package peers

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/lastcall-project/lastcall/internal/beat"
	"github.com/lastcall-project/lastcall/internal/kube"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

const (
	// lookEvery bounds the wait for a change, since a peer dies by not changing.
	lookEvery = time.Second
	// restPerPeer lets one look take in many changes of a large cluster.
	restPerPeer = 4 * time.Millisecond
	// lastWordLimit is how long a stopping service tries to publish its last status.
	lastWordLimit = time.Second
	// unseenCrowd stands for the leaving nodes until they are listed. A server that
	// is slow to list them may well be busy with a great many.
	unseenCrowd = 16
)

// Group is this node's place among the others.
type Group struct {
	kube      *kube.Client
	namespace string
	log       *zap.Logger
	toPublish chan struct{}
	writing   chan struct{}
	detail    func(context.Context) string

	mu              sync.Mutex
	self, published Status
	// answering is since when the API has taken our writes, and written when it
	// last answered one. Without it, a peer's silence means nothing.
	answering, written time.Time
	// An idle node watches only the busy Leases, so its cost does not grow with the cluster.
	view     *kube.View
	wide     bool
	wanted   int
	crowd    int
	sighting map[string]sighting
}

type sighting struct {
	peer  Peer
	ok    bool
	since time.Time
}

// NewGroup does no I/O.
func NewGroup(client *kube.Client, namespace string, log *zap.Logger) *Group {
	return &Group{
		kube: client, namespace: namespace, log: log, toPublish: make(chan struct{}, 1), writing: make(chan struct{}, 1),
		view: client.Open(), sighting: map[string]sighting{},
	}
}

// Run publishes this node's status, and calls seen with the peers whenever they
// may have changed, until ctx ends.
func (g *Group) Run(ctx context.Context, seen func(Roster)) {
	var publishing sync.WaitGroup
	publishing.Go(func() { g.keepPublishing(ctx) })
	_ = g.Await(ctx, func(r Roster) bool { seen(r); return false })
	publishing.Wait()
	if g.Self().Accepted {
		// Others are waiting for their turn. If this fails, they see the Lease die.
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), lastWordLimit)
		defer cancel()
		_ = g.Flush(limited)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	g.view.Close()
}

// Self is this node's status.
func (g *Group) Self() Status {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.self
}

// Widen has all Leases and Nodes watched until release is called, as they are
// anyway while this node is busy.
func (g *Group) Widen() (release func()) {
	add := func(n int) {
		g.mu.Lock()
		defer g.mu.Unlock()
		g.wanted += n
		g.refocus()
	}
	add(1)
	return func() { add(-1) }
}

func (g *Group) refocus() {
	if wide := g.wanted > 0 || g.self.busy(); wide != g.wide {
		g.view.Close()
		g.view, g.wide, g.crowd = g.kube.Open(), wide, unseenCrowd
	}
}

// Crowd counts this node and those that stop together with it.
func (g *Group) Crowd() int {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.crowd
}

// Look returns what is known now. It waits only for the first answer of the API.
func (g *Group) Look(ctx context.Context) Roster {
	var roster Roster
	_ = g.Await(ctx, func(r Roster) bool { roster = r; return true })
	return roster
}

// Await returns once done is true of the roster. done is called at least once.
func (g *Group) Await(ctx context.Context, done func(Roster) bool) error {
	var view *kube.View
	var reader *kube.Reader
	for {
		g.mu.Lock()
		wide := g.wide
		if view != g.view {
			view, reader = g.view, g.view.Reader(Needs(g.namespace))
		}
		g.mu.Unlock()
		roster, current := g.read(ctx, view, reader, wide)
		if !current {
			continue
		}
		if done(roster) {
			return nil
		}
		rested := time.After(time.Duration(len(roster.Peers)) * restPerPeer)
		if err := reader.Wait(ctx, beat.Next(lookEvery)); err != nil {
			return err
		}
		<-rested
	}
}

// read says that the roster is not current if the view was closed under it.
func (g *Group) read(ctx context.Context, view *kube.View, reader *kube.Reader, wide bool) (roster Roster, current bool) {
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	query := hook.Query{Type: kube.Lease, Namespace: g.namespace}
	var nodes sync.WaitGroup
	if wide {
		nodes.Go(func() {
			roster.Nodes, roster.NodesErr = reader.List(ctx, hook.Query{Type: kube.Node})
			roster.byName = byName(roster.Nodes)
		})
	} else {
		query.Selector = busyLabel + "=true"
	}
	leases, err := reader.ListFew(ctx, query)
	nodes.Wait()

	g.mu.Lock()
	defer g.mu.Unlock()
	roster.Self, roster.Err = g.self, err
	if kube.Hopeless(err) {
		g.crowd = 1
	}
	if err != nil || view != g.view {
		return roster, view == g.view
	}
	now := time.Now()
	sightings := make(map[string]sighting, len(leases))
	for _, lease := range leases {
		name := lease.Text("metadata", "name")
		s, known := g.sighting[name]
		if s.peer.revision != kube.Version(lease) {
			s.peer, s.ok = peerOf(lease)
			s.since, s.peer.Heard = now, known
		}
		if sightings[name] = s; s.ok && name != g.self.LeaseName() {
			s.peer.Silent = g.silence(s, now)
			roster.Peers = append(roster.Peers, s.peer)
		}
	}
	g.sighting, g.crowd = sightings, len(roster.companions())+1
	return roster, true
}

func byName(nodes []hook.Object) map[string]hook.Object {
	named := make(map[string]hook.Object, len(nodes))
	for _, node := range nodes {
		named[node.Text("metadata", "name")] = node
	}
	return named
}

// silence counts only time in which the API is known to have answered. An idle
// node seldom writes, so for it that is the time since its last write went well.
func (g *Group) silence(s sighting, now time.Time) time.Duration {
	if g.answering.IsZero() {
		return 0
	}
	if g.self.busy() {
		now = g.written
	}
	return max(0, min(now.Sub(s.since), now.Sub(g.answering)))
}
