// Package cnpg is the hook that stops CloudNativePG's clusters cleanly.
package cnpg

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lastcall-project/lastcall/hooks/internal/memo"
	"github.com/lastcall-project/lastcall/hooks/internal/target"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// Kind is the "cnpg" section of a Hook document.
var Kind = hook.Kind{
	Name: "cnpg", At: hook.AtPrepare, Scope: hook.ScopeBoth, Wave: 30, Timeout: time.Minute,
	Spec: func() hook.Spec { return &spec{} },
}

var (
	clusterType = hook.Type{APIVersion: "postgresql.cnpg.io/v1", Kind: "Cluster"}
	poolerType  = hook.Type{APIVersion: "postgresql.cnpg.io/v1", Kind: "Pooler"}
	jobType     = hook.Type{APIVersion: "batch/v1", Kind: "Job"}
)

type spec struct {
	target.Filter `yaml:",inline"`
}

func (s *spec) Hook() (hook.Hook, error) {
	matcher, err := s.Matcher("")
	if err != nil {
		return nil, err
	}
	return &databases{matcher: matcher}, nil
}

type databases struct{ matcher *target.Matcher }

func (h *databases) Needs() []hook.Need {
	clusters := h.matcher.Need(clusterType, "patch")
	clusters.Fields = [][]string{
		{"metadata", "annotations", hibernationKey},
		{"metadata", "annotations", fenceKey},
		{"spec", "smartShutdownTimeout"},
	}
	poolers := h.matcher.Need(poolerType, "patch")
	poolers.Fields = [][]string{{"spec", "instances"}}
	return []hook.Need{
		clusters, poolers,
		h.matcher.SubresourceNeed(clusterType, "status", "patch"),
		h.matcher.Need(target.Pod, "delete"),
		h.matcher.SubresourceNeed(target.Pod, "exec", "get", "create"),
		h.matcher.SubresourceNeed(jobType, "", "delete"),
	}
}

func (h *databases) Targets(ctx context.Context, r hook.Reader, run hook.Run) ([]hook.Target, error) {
	clusters, err := h.matcher.InNamespaces(ctx, r, clusterType)
	if err != nil {
		return nil, err
	}
	var targets []hook.Target
	chosen := map[string]bool{}
	for _, object := range clusters {
		if ref := object.Ref(); h.matcher.Matches(ref, target.Labels(object)) && !object.Terminating() {
			targets, chosen[ref.String()] = append(targets, hook.Target{Ref: ref}), true
		}
	}
	if run.Scope == hook.ScopeNode || len(targets) == 0 {
		return targets, nil
	}
	poolers, err := h.matcher.InNamespaces(ctx, r, poolerType)
	if err != nil && !errors.Is(err, hook.ErrNoSuchType) {
		return nil, err
	}
	for _, object := range poolers {
		if ref := object.Ref(); chosen[ref.Namespace+"/"+object.Text("spec", "cluster", "name")] {
			targets = append(targets, hook.Target{Ref: ref})
		}
	}
	return targets, nil
}

func (h *databases) Next(ctx context.Context, r hook.Reader, run hook.Run, t hook.Target, goal hook.Goal) (hook.Step, error) {
	if t.Ref.Type == poolerType {
		return nextForPooler(ctx, r, run, t, goal)
	}
	stopping := slices.Contains([]hook.Goal{hook.Stop, hook.Fallback}, goal)
	if stopping && run.Scope == hook.ScopeNode {
		return h.switchOver(ctx, r, run, t, goal)
	}
	pods, err := r.List(ctx, hook.Query{
		Type: target.Pod, Namespace: t.Ref.Namespace,
		// Poolers' and Jobs' pods carry the cluster's label too.
		Selector: "cnpg.io/cluster=" + t.Ref.Name + ",cnpg.io/podRole=instance",
	})
	if err != nil {
		return hook.Step{}, err
	}
	joining, err := joiningPods(ctx, r, t.Ref)
	if err != nil {
		return hook.Step{}, err
	}
	return memo.Keep(t, func(p *progress) (hook.Step, error) {
		p.catchUp(t.Elapsed)
		c := cluster{Target: t, progress: p, pods: pods, joining: joining}
		switch {
		case stopping:
			return c.stop(run, goal), nil
		case goal == hook.Undo:
			return c.beforeUndo(), nil
		}
		return c.healthy(), nil
	})
}

func joiningPods(ctx context.Context, r hook.Reader, cluster hook.Ref) ([]hook.Object, error) {
	pods, err := r.List(ctx, hook.Query{
		Type: target.Pod, Namespace: cluster.Namespace, Selector: "cnpg.io/cluster=" + cluster.Name + ",cnpg.io/jobRole=join",
	})
	complete := map[hook.Ref]bool{}
	for _, pod := range pods {
		complete[pod.Controller()] = complete[pod.Controller()] || pod.Text("status", "phase") == "Succeeded"
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod hook.Object) bool { return complete[pod.Controller()] }), err
}
