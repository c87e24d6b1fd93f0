package cnpg

import (
	"fmt"
	"time"

	"github.com/lastcall-project/lastcall/pkg/hook"
)

const (
	// finishLimit bounds the wait for a hibernation that is stuck, say on a dead node.
	finishLimit = 2 * time.Minute
	// replicaWait is how long a serving cluster's replicas may hold up the next wave.
	replicaWait = time.Minute
	unblockWait = 10 * time.Second
)

// beforeUndo lets a hibernation that has begun come to its end: with the primary
// gone and replicas still up, the operator would fail over.
func (c cluster) beforeUndo() hook.Step {
	c.Fenced = c.Fenced || fenced(c.Object)
	if !c.Held || hibernating(c.Original) || !c.hibernationBegun() || len(c.running()) == 0 || c.Elapsed >= finishLimit {
		return hook.Step{Done: true}
	}
	return hook.Step{Why: "letting its hibernation finish first, which avoids a failover", Do: c.endSmartWaits(smartSlack)}
}

// healthy goes by the pods: the phase and the Ready condition say healthy all
// through a hibernation.
func (c cluster) healthy() hook.Step {
	o, primary := c.Object, c.primary()
	ready, wanted := o.Int("status", "readyInstances"), o.Int("spec", "instances")
	switch {
	case hibernating(o) || fenced(o):
		return hook.Step{Done: true, Why: "left stopped, as somebody else has set it"}
	case o.Condition(hibernationKey) != nil:
		return hook.Step{Why: "waiting for the operator to wake it"}
	case primary == nil:
		return hook.Step{Why: "waiting for the primary's pod", Do: c.unblock()}
	case !primary.Ready():
		return hook.Step{Why: "waiting for the primary, " + primary.Ref().Name}
	case c.Fenced && !c.startedAgain():
		return hook.Step{Why: "waiting for PostgreSQL to start again", Do: []hook.Action{pgCtl(primary, "status")}}
	case ready == wanted && c.readyPods() == wanted && o.Text("status", "phase") == healthyPhase &&
		o.Text("status", "currentPrimary") == o.Text("status", "targetPrimary"):
		return hook.Step{Done: true, Why: "healthy"}
	}
	return hook.Step{
		Failed: c.lasted("serving") >= replicaWait,
		Why:    fmt.Sprintf("the primary serves, and %d of %d instances are ready", min(ready, c.readyPods()), wanted),
	}
}

// startedAgain looks past the readiness of a pod that was fenced only briefly,
// which its probe has not yet withdrawn.
func (c cluster) startedAgain() bool {
	if len(c.Results) == 1 && c.Results[0].Code != notRunning {
		c.Fenced = false
	}
	return !c.Fenced
}

func (c cluster) readyPods() (count int64) {
	for _, pod := range c.pods {
		if pod.Ready() {
			count++
		}
	}
	return count
}

// unblock deletes replicas that cannot be scheduled: while one is Pending, the
// operator makes no other pod, the primary's included.
func (c cluster) unblock() []hook.Action {
	if c.lasted("no primary") < unblockWait || !c.due("unblock", unblockWait) {
		return nil
	}
	var stuck []hook.Object
	for _, pod := range c.pods {
		if pod.Text("spec", "nodeName") == "" && pod.Ref().Name != c.Object.Text("status", "currentPrimary") {
			stuck = append(stuck, pod)
		}
	}
	return c.deleteEach(stuck)
}
