package peers

import (
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/lastcall-project/lastcall/internal/kube"
	"github.com/lastcall-project/lastcall/internal/sequence"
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
	if waitErr := g.Await(ctx, func(r Roster) bool {
		var why string
		if why, err = g.tryLock(ctx, r, patience); why != "" {
			waiting(why)
		}
		return why == "" && !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err)
	}); waitErr != nil {
		return waitErr
	}
	return err
}

func (g *Group) tryLock(ctx context.Context, r Roster, patience time.Duration) (waitsFor string, err error) {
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
		case !ok || !status.usesLock() || slices.Contains(r.Abandoned(patience), owner):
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
	parked := s.Goal == sequence.Hold && s.Phase == sequence.Holding
	return s.Phase != sequence.Watching && s.Goal != sequence.Power && !parked
}
