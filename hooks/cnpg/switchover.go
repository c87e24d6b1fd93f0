package cnpg

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lastcall-project/lastcall/hooks/internal/memo"
	"github.com/lastcall-project/lastcall/hooks/internal/target"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

const (
	roleLabel = "cnpg.io/instanceRole"
	// mostSwitchovers bounds how often one run interrupts the clients.
	mostSwitchovers = 3
	// mostSilences is how often the primary is asked in vain about its replicas
	// before the operator's word on their health has to do.
	mostSilences   = 3
	switchoverPace = time.Second

	// A replica that streams receives all WAL when the primary stops; readiness does not show that.
	streamingReplicas = `select application_name from pg_stat_replication where state = 'streaming' ` +
		`order by sync_state in ('sync', 'quorum') desc, replay_lsn desc nulls last`
)

// moving is what is remembered of a switchover.
type moving struct {
	Queried, Patched bool
	Silences         int
	// Tried holds the candidates whose promotion was accepted.
	Tried    []string
	Obstacle string
	Pause    memo.Pause
}

// switchOver handles a cluster when only some nodes leave.
func (h *databases) switchOver(ctx context.Context, r hook.Reader, run hook.Run, t hook.Target, goal hook.Goal) (hook.Step, error) {
	pods, err := r.List(ctx, hook.Query{
		Type: target.Pod, Namespace: t.Ref.Namespace, Selector: "cnpg.io/cluster=" + t.Ref.Name + ",cnpg.io/podRole=instance",
	})
	if err != nil {
		return hook.Step{}, err
	}
	c := cluster{Target: t, pods: pods}
	staying := target.Where(c.running(), func(pod hook.Object) bool { return !target.Leaves(run, pod) })
	leaving := len(c.running()) - len(staying)
	noneCanCome := int64(leaving) >= t.Object.Int("spec", "instances") || run.Halting && goal == hook.Fallback
	switch {
	case t.Held || leaving > 0 && len(staying) == 0 && noneCanCome:
		// The primary has nowhere to go, so it is stopped as if all nodes left.
		run.Scope = hook.ScopeCluster
		return h.Next(ctx, r, run, t, goal)
	case leaving == 0:
		return hook.Step{Done: true, Why: "no instance runs on a leaving node"}, nil
	case fenced(t.Object) || hibernating(t.Object):
		return hook.Step{Done: true, Why: "left stopped, as somebody else has set it"}, nil
	}
	return memo.Keep(t, func(m *moving) (hook.Step, error) {
		step := c.movePrimary(run, staying, m)
		// Nothing is undone, but restore then waits for the instance to rejoin.
		step.OwesUndo = true
		return step, nil
	})
}

func (c cluster) movePrimary(run hook.Run, staying []hook.Object, m *moving) hook.Step {
	queried := m.Queried
	if m.Patched {
		m.Pause = memo.PauseFor(c.Target, switchoverPace)
		if len(c.Results) == 1 && c.Results[0].Err != nil {
			m.Tried, m.Obstacle = m.Tried[:len(m.Tried)-1], "the promotion was refused: "+c.Results[0].Err.Error()
		}
	}
	m.Queried, m.Patched = false, false

	current, next := c.Object.Text("status", "currentPrimary"), c.Object.Text("status", "targetPrimary")
	primary := c.primary()
	switch {
	case current != next:
		return hook.Step{Why: fmt.Sprintf("waiting for the primary to move from %s to %s", current, next)}
	case primary == nil:
		return hook.Step{Why: "waiting for the primary's pod"}
	case !target.Leaves(run, primary):
		return c.confirmPrimary(primary)
	}

	candidates := target.Where(staying, hook.Object.Ready)
	stuck := "the primary " + current + " cannot move: "
	switch {
	case m.Pause.Lasts(c.Target):
		return hook.Step{Why: stuck + m.Obstacle}
	case len(m.Tried) >= mostSwitchovers:
		return hook.Step{Failed: true, Why: stuck + m.Obstacle}
	case len(candidates) == 0:
		return hook.Step{Why: stuck + "no replica on a node that stays is Ready"}
	case !queried:
		m.Queried = true
		why := fmt.Sprintf("switch over from %s to a streaming replica among %s", current, names(candidates))
		if m.Obstacle != "" {
			why += "; last time: " + m.Obstacle
		}
		return hook.Step{Why: why, Do: []hook.Action{hook.Exec{
			Pod: primary.Ref(), Container: "postgres", Timeout: execLimit, Command: []string{"psql", "-XAtw", "-c", streamingReplicas},
		}}}
	}
	chosen := c.chooseReplica(candidates, m)
	if chosen == "" {
		m.Pause = memo.PauseFor(c.Target, switchoverPace)
		return hook.Step{Why: stuck + m.Obstacle}
	}
	m.Patched, m.Tried, m.Obstacle = true, append(m.Tried, chosen), "the operator has not promoted "+chosen
	return hook.Step{Why: fmt.Sprintf("switching over from %s to %s", current, chosen), Do: []hook.Action{c.promotion(chosen)}}
}

// chooseReplica reads the primary's answer. It returns "" and sets the obstacle
// if no candidate will do.
func (c cluster) chooseReplica(candidates []hook.Object, m *moving) string {
	var fit []string
	for _, pod := range candidates {
		fit = append(fit, pod.Ref().Name)
	}
	if len(c.Results) == 1 && c.Results[0].Err == nil && c.Results[0].Code == 0 {
		fit = slices.DeleteFunc(strings.Fields(c.Results[0].Output), func(name string) bool { return !slices.Contains(fit, name) })
		m.Silences, m.Obstacle = 0, "no replica on a node that stays is streaming"
	} else {
		m.Silences++
		m.Obstacle = "it does not say which replicas stream, and the operator does not call the cluster healthy"
		if m.Silences < mostSilences {
			m.Obstacle = "it has not yet said which replicas stream"
		}
		if m.Silences < mostSilences || !c.settled() {
			return ""
		}
	}
	if len(fit) == 0 {
		return ""
	}
	return slices.MinFunc(fit, func(a, b string) int { return slices.Index(m.Tried, a) - slices.Index(m.Tried, b) })
}

// promotion is the status patch that "kubectl cnpg promote" makes.
func (c cluster) promotion(instance string) hook.Action {
	return hook.PatchStatus{Ref: c.Ref, ResourceVersion: c.Object.Text("metadata", "resourceVersion"), Status: map[string]any{
		"targetPrimary":          instance,
		"targetPrimaryTimestamp": time.Now().UTC().Format("2006-01-02T15:04:05.000000Z07:00"),
		"phase":                  "Switchover in progress",
		"phaseReason":            "Switching over to " + instance,
	}}
}

// confirmPrimary goes by the role label, since the -rw Service and the
// primary's disruption budget do. It moves seconds after the status.
func (c cluster) confirmPrimary(primary hook.Object) hook.Step {
	name := primary.Ref().Name
	labelled := target.Where(c.running(), func(pod hook.Object) bool { return pod.Label(roleLabel) == "primary" })
	switch {
	case names(labelled) != name:
		return hook.Step{Why: "waiting for the operator to label " + name + " as the only primary"}
	case !primary.Ready():
		return hook.Step{Why: "waiting for the primary " + name + " to be Ready"}
	}
	return hook.Step{Done: true, Why: "the primary is " + name + ", on a node that stays"}
}
