package patroni

import (
	"context"
	"encoding/json"
	"time"

	"github.com/lastcall-project/lastcall/hooks/internal/target"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

// operatorPatience is how long Zalando's operator has to scale its StatefulSet.
// It has no webhook, so a dead operator shows only by doing nothing; and its
// min_instances may overrule a count of 0.
const operatorPatience = 5 * time.Second

func countField(of hook.Type) string {
	if of == zalando {
		return "numberOfInstances"
	}
	return "replicas"
}

// stop scales the cluster to zero. On SIGTERM, Patroni shuts PostgreSQL down
// and gives up the leader's lock.
func stop(ctx context.Context, r hook.Reader, t hook.Target, goal hook.Goal, c cluster) (hook.Step, error) {
	field := countField(t.Ref.Type)
	if !t.Held && t.Object.Int("spec", field) > 0 {
		if why, err := c.mustNotStop(ctx, r); err != nil || why != "" {
			return hook.Step{Failed: err == nil, Why: why}, err
		}
		if c.manifest != nil && t.Ref.Type != zalando && goal == hook.Stop && t.Elapsed < operatorPatience {
			return hook.Step{Why: "wait for Zalando's operator to scale the StatefulSet to 0, or else do it"}, nil
		}
	}
	var step hook.Step
	if t.Original.Int("spec", field) > 0 {
		step.Set = map[string]any{"spec": map[string]any{field: int64(0)}}
	}
	switch {
	case t.Object.Int("spec", field) > 0:
		step.Why = "set spec." + field + " to 0"
	case len(c.pods) > 0:
		step.Why = "waiting for PostgreSQL to stop in " + target.Names(c.pods)
	case c.instances() > 0:
		step.Why = "waiting for the StatefulSet to be scaled to 0"
	default:
		step.Done, step.Why = true, "stopped"
	}
	return step, nil
}

func (c cluster) mustNotStop(ctx context.Context, r hook.Reader) (string, error) {
	for _, set := range c.sets {
		if why, err := target.LosesVolumes(ctx, r, set, nil); err != nil || why != "" {
			return why, err
		}
	}
	for _, pod := range c.pods {
		var status struct{ Pause bool }
		if json.Unmarshal([]byte(pod.Annotation("status")), &status) == nil && status.Pause {
			return "refused: Patroni is paused, so PostgreSQL would be killed and not started again; run patronictl resume", nil
		}
	}
	return "", nil
}
