package engine

import (
	"context"
	"slices"

	"go.uber.org/zap"

	"github.com/lastcall-project/lastcall/internal/kube"
	"github.com/lastcall-project/lastcall/internal/undo"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// CopyNeeds is what the engine needs beyond a hook's own needs: Kubernetes copies
// a Deployment's annotations to its ReplicaSet, where a record would outlive its
// undo and come back with the next rollback.
func CopyNeeds(needs []hook.Need) []hook.Need {
	var more []hook.Need
	for _, need := range needs {
		if need.Type == kube.Deployment && len(need.Fields) > 0 {
			copies := kube.Reads(kube.ReplicaSet, "patch")
			copies.Namespaces = need.Namespaces
			more = append(more, copies)
		}
	}
	return more
}

func (u *undoer) clearCopies(ctx context.Context) {
	if len(CopyNeeds(u.needs)) == 0 {
		return
	}
	r := u.session.newReader(u.needs)
	var wait patience
	err := u.insist(ctx, u.log, r, func() error {
		sets, err := r.List(ctx, hook.Query{Type: kube.ReplicaSet})
		for _, set := range sets {
			if err == nil && slices.Contains(undo.Hooks(set), u.hook.Name) {
				err = u.clearCopy(ctx, r, set)
			}
		}
		return err
	}, wait.exhausted)
	if err != nil && ctx.Err() == nil {
		u.log.Warn("cannot clear the ReplicaSets' copies of the undo records", zap.Error(err))
	}
}

func (u *undoer) clearCopy(ctx context.Context, r reader, set hook.Object) error {
	owner := set.Controller()
	if owner.Type != kube.Deployment {
		return nil
	}
	deployment, err := r.Get(ctx, owner)
	if err != nil || slices.Contains(undo.Hooks(deployment), u.hook.Name) {
		return err
	}
	patch, _ := undo.Revert(set, u.hook.Name, undo.Record{})
	_, err = u.session.patch(ctx, kube.Patch{Ref: set.Ref(), Body: patch})
	return err
}
