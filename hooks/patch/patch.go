package patch

import (
	"context"
	"strings"

	"github.com/lastcall-project/lastcall/hooks/internal/expr"
	"github.com/lastcall-project/lastcall/hooks/internal/target"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// fellBack is the memo that keeps later passes from swapping the fallback out again.
const fellBack = "fell back"

type patcher struct {
	*target.Workloads
	set, fallback        map[string]any
	when, until, healthy *expr.Condition
	awaitsPods           bool
}

func (h *patcher) Needs() []hook.Need {
	return h.Workloads.Needs(append(fields(h.set), fields(h.fallback)...)...)
}

func (h *patcher) Next(ctx context.Context, r hook.Reader, run hook.Run, t hook.Target, goal hook.Goal) (hook.Step, error) {
	if goal == hook.Undo {
		return hook.Step{Done: true}, nil
	}
	var pods []hook.Object
	if h.awaitsPods {
		var err error
		if pods, err = h.Pods(ctx, r, t.Object); err != nil {
			return hook.Step{}, err
		}
	}
	if goal == hook.Healthy {
		return h.health(ctx, t, pods), nil
	}
	if why, err := h.Spared(ctx, r, run, t); err != nil || why != "" {
		return hook.Step{Done: err == nil, Why: why}, err
	}
	if unmet := h.when.Unmet(ctx, t.Original); unmet != "" && !t.Held {
		return hook.Step{Done: true, Why: "left alone, since this is not true: " + unmet}, nil
	}

	step := hook.Step{Set: h.set}
	if len(h.fallback) > 0 && (goal == hook.Fallback || t.Memo == fellBack) {
		step.Set, step.Memo = h.fallback, fellBack
	}
	if h.awaitsPods || scalesDown(t.Original, step.Set) {
		if why, err := target.LosesVolumes(ctx, r, t.Object, pods); err != nil || why != "" {
			return hook.Step{Failed: err == nil, Why: why}, err
		}
	}

	step.Why = "set " + describe(step.Set)
	if unmet := h.until.Unmet(ctx, t.Object); unmet != "" {
		step.Why += ", and wait until " + unmet
	} else if len(pods) > 0 {
		step.Why += ", and wait for pods to end: " + target.Names(pods)
	} else {
		step.Done = true
	}
	return step, nil
}

func scalesDown(o hook.Object, patch hook.Object) bool {
	_, scales := patch.Field("spec", "replicas")
	return scales && patch.Int("spec", "replicas") < o.Int("spec", "replicas")
}

// describe leaves the values out, since the target may be a Secret.
func describe(patch map[string]any) string {
	var paths []string
	for _, path := range fields(patch) {
		paths = append(paths, strings.Join(path, "."))
	}
	return strings.Join(paths, " and ")
}

// health also asks for the pods, since a status may be left over from before the stop.
func (h *patcher) health(ctx context.Context, t hook.Target, pods []hook.Object) hook.Step {
	if unmet := h.healthy.Unmet(ctx, t.Object); unmet != "" {
		return hook.Step{Why: "waiting until " + unmet}
	}
	if unready := target.Where(pods, func(pod hook.Object) bool { return !pod.Ready() }); len(unready) > 0 {
		return hook.Step{Why: "waiting for pods to be Ready: " + target.Names(unready)}
	}
	if h.awaitsPods && len(pods) == 0 {
		return hook.Step{Why: "waiting for its pods to appear"}
	}
	return hook.Step{Done: true}
}
