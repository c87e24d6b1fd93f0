package integration

import (
	"errors"
	"slices"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
	"github.com/lastcall-project/lastcall/integration/internal/standin/kubelet"
	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

func TestBlipDuringHibernation(t *testing.T) {
	s := newScenario(t)
	s.database("db", 3)
	s.Kubelet.Inject("db-1", kubelet.SlowToStop)
	s.watch()

	s.power("OB LB")
	stopping := s.hibernation("db", operator.WaitingPodsDeletion)
	s.await("the primary is stopping", stopping)

	// An undo now would make the operator promote a replica.
	s.power("OL CHRG")
	s.await("the node restores", s.inPhase("restoring"))
	s.keep("the hibernation is left to finish", stopping)
	s.Kubelet.Cure("db-1", kubelet.SlowToStop)

	s.expectRestored(0)
	if slices.ContainsFunc(s.changes(), func(r rig.AuditEvent) bool { return r.ObjectRef.Resource == "nodes" }) {
		t.Error("the Node was changed, although the hook never ended on battery")
	}
}

func TestBlipWhileHolding(t *testing.T) {
	s := newScenario(t)
	s.database("db", 2)
	s.watch()

	for range 2 {
		s.hold()
		s.must(s.cordoned(false)())
		s.power("OL CHRG")
		s.expectRestored(0)
	}
}

// drainSlowly plays an outage up to a drain that waits for the pod "web".
func (s *scenario) drainSlowly() {
	s.t.Helper()
	s.must(s.AddApplication(s.t.Context(), "web"))
	s.Kubelet.Inject("web", kubelet.SlowToStop)
	s.power("OB LB")
	s.await("the application is evicted", func() error {
		pods, err := s.API.ListPods(s.t.Context(), s.Name, "!"+operator.ClusterLabel)
		return want("terminating", len(pods) == 1 && pods[0].DeletionTimestamp != nil, true, err)
	})
	s.must(errors.Join(s.cordoned(true)(), s.running()()))
}

func TestBlipAfterTheCordon(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch()
	s.drainSlowly()

	s.power("OL CHRG")
	s.expectRestored(0)
	s.Kubelet.Cure("web", kubelet.SlowToStop)
	s.keep("the end of the drain halts nothing", s.hostCalls(0))
}

func TestDrainThatEndsJustAfterMainsReturnsDoesNotHalt(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch("restore: {onMains: 8s}")
	s.drainSlowly()

	s.power("OL CHRG")
	s.keep("the node waits for mains to last", s.cordoned(true))
	s.Kubelet.Cure("web", kubelet.SlowToStop)
	s.expectRestored(0)
}

func TestBlipKeepsWhatAPersonHadSet(t *testing.T) {
	s := newScenario(t)
	s.database("archive", 1)
	s.database("db", 1)
	s.editDatabase("archive", `{"metadata": {"annotations": {"cnpg.io/hibernation": "on"}}, "spec": {"smartShutdownTimeout": 1}}`)
	s.editDatabase("db", `{"metadata": {"annotations": {"cnpg.io/hibernation": "off"}}, "spec": {"smartShutdownTimeout": 45}}`)
	s.await("the archive is hibernated", s.hibernation("archive", operator.Hibernated))
	s.must(s.API.Patch(t.Context(), "/api/v1/nodes/"+s.Name, `{"spec": {"unschedulable": true}}`))
	s.databases = nil // Neither can start on a cordoned node.
	s.watch("restore: {healthWait: 2s}")
	s.drainSlowly()

	s.power("OL CHRG")
	s.expectRestored(0)
	for _, change := range s.changes() {
		if change.ObjectRef.Name == "archive" || change.ObjectRef.Resource == "nodes" {
			t.Errorf("the service sent %s %s: %s", change.Verb, change.RequestURI, change.RequestObject)
		}
	}
}

func TestBlipKeepsWhatAPersonChangedMeanwhile(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch()
	s.hold()

	s.editDatabase("db", `{"spec": {"smartShutdownTimeout": 33}}`)
	s.power("OL CHRG")
	s.await("the database is healthy", func() error { return s.Healthy(t.Context(), "db") })
	s.await("the node watches again", s.inPhase("watching"))
	cluster, err := s.Database(t.Context(), "db")
	s.must(want("smartShutdownTimeout", cluster.Spec.SmartShutdownTimeout, 33, err))
	s.must(want("annotations", len(cluster.Annotations), 0, nil))
}

func TestBlipWhileTheServiceIsDead(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch()
	s.drainSlowly()

	s.Service.Kill()
	s.power("OL CHRG")
	s.start()
	s.expectRestored(0)
}

func TestBlipUndoesAChangeWhoseReplyWasLost(t *testing.T) {
	s := newScenario(t)
	s.database("db", 1)
	s.watch()
	s.Operator.OnReview(func() {
		s.Operator.OnReview(nil)
		if err := s.Link.LoseReplies(); err != nil {
			t.Error(err)
		}
	})

	s.power("OB DISCHRG")
	s.await("the database is hibernated", s.hibernation("db", operator.Hibernated))
	s.power("OL CHRG")
	s.await("the node restores", s.inPhase("restoring"))
	s.must(s.Link.Pass())
	s.expectRestored(0)
}
