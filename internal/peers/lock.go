package peers

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lastcall-project/lastcall/internal/kube"
	"github.com/lastcall-project/lastcall/internal/sequence"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

const lockName = "planned-run"

// Lock waits for the cluster's one lock for planned runs. The lock's Lease only
// says who took it last; that node's own Lease says whether it is still using it.
// So the lock outlasts its holder's reboot, and needs no release that could be
// lost. A holder that is off keeps it for patience.
func (g *Group) Lock(ctx context.Context, patience time.Duration, waiting func(why string)) error {
	// Others must see this node in its run before they can see it hold the lock.
	if err := g.Flush(ctx); err != nil {
		return fmt.Errorf("writing this node's Lease: %w", err)
	}
	var err error
	queued := false
	if waitErr := g.Await(ctx, func(r Roster) bool {
		var why string
		if why, err = g.tryLock(ctx, r, patience); why != "" {
			queued = true
			waiting(why)
		}
		// The run ahead may take the API server away for a while.
		passing := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || err != nil && queued && !kube.Hopeless(err)
		return why == "" && !passing
	}); waitErr != nil {
		return waitErr
	}
	return err
}

func (g *Group) tryLock(ctx context.Context, r Roster, patience time.Duration) (waitsFor string, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*writeLimit)
	defer cancel()
	ref := g.leaseRef(lockName)
	lock, err := g.kube.Get(ctx, ref)
	if err != nil {
		return "", err
	}
	mine := leaseObject(ref, r.Self.LeaseName())
	if lock == nil {
		_, err = g.kube.Create(ctx, mine)
		return "", err
	}
	if owner := lock.Text("spec", "holderIdentity"); owner != "" && owner != r.Self.LeaseName() {
		lease, err := g.kube.Get(ctx, g.leaseRef(owner))
		if err != nil {
			return "", err
		}
		status, ok := StatusOf(lease)
		switch {
		case !ok || !status.usesLock() || slices.Contains(r.Abandoned(patience), owner) || r.switchedOff(status):
		case status.Holder == r.Self.Holder && status.Node != r.Self.Node:
			return "", nil
		default:
			return fmt.Sprintf("waiting for the %s of %s, which is %s", status.Goal, status.Node, status.Phase), nil
		}
	}
	_, err = g.kube.Patch(ctx, kube.Patch{Ref: ref, ResourceVersion: kube.Version(lock), Body: mine})
	return "", err
}

func (s Status) usesLock() bool {
	return s.Phase != sequence.Watching && s.Goal != sequence.Power && !s.parked()
}

// switchedOff says that a poweroff is complete, and that the cluster has noticed.
func (r Roster) switchedOff(s Status) bool {
	return s.Goal == sequence.PowerOff && s.Accepted && r.NodesErr == nil && !r.Node(s.Node).Ready()
}

// Claimed says that a command elsewhere is in a run for the node. Two would share
// one Lease, and so the lock. It watches that Lease for as long as it may live.
func Claimed(ctx context.Context, client *kube.Client, namespace, node string) (bool, error) {
	ref := hook.Ref{Type: kube.Lease, Namespace: namespace, Name: Status{Node: node, Remote: true}.LeaseName()}
	var first Peer
	for began := time.Now(); ; {
		lease, err := client.Get(ctx, ref)
		now, ok := peerOf(lease)
		if err != nil || !ok || !now.usesLock() {
			return false, err
		}
		if first.revision == "" {
			first = now
		}
		if now.Silent = time.Since(began); now.revision != first.revision || now.Dead() {
			return now.revision != first.revision, nil
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(lookEvery):
		}
	}
}
