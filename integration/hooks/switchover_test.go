package hooks

import (
	"errors"
	"fmt"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
	"github.com/lastcall-project/lastcall/integration/internal/site"
	"github.com/lastcall-project/lastcall/integration/internal/standin/kubelet"
	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

func TestANodeThatLeavesAloneMovesPrimariesAndStopsOnlyItsOwn(t *testing.T) {
	s := newScenario(t)
	ctx := t.Context()
	healthy := func(name string) { s.await(name+" is healthy", func() error { return s.Healthy(ctx, name) }) }
	s.must(errors.Join(s.AddDatabase(ctx, "pair", 1), s.AddDatabase(ctx, "single", 1)))
	s.apply(workload("StatefulSet", "here", 1, ""))
	healthy("pair")
	healthy("single")
	s.await("here runs", s.pods("here", 1))

	// While this node is cordoned, new pods land on the other.
	s.must(s.API.Patch(ctx, "/api/v1/nodes/"+s.Name, `{"spec": {"unschedulable": true}}`))
	other := s.addControlPlane()
	s.must(s.API.Patch(ctx, operator.ClusterPath(s.Name, "pair"), `{"spec": {"instances": 2}}`))
	s.apply(workload("StatefulSet", "there", 1, ""))
	healthy("pair")
	s.await("there runs", s.pods("there", 1))
	s.must(s.API.Patch(ctx, "/api/v1/nodes/"+s.Name, `{"spec": {"unschedulable": null}}`))
	restored := s.unchanged(operator.ClusterPath(s.Name, "pair"), operator.ClusterPath(s.Name, "single"), statefulSets+"here", statefulSets+"there")
	s.watch("name: databases\ncnpg: {namespaces: [$NS]}", scaleAll+"\nscope: both")
	s.await("both nodes have a Lease", func() error {
		return want("Leases", len(s.get("/apis/coordination.k8s.io/v1/namespaces/$NS/leases").Items("items")), 2, nil)
	})

	s.power("OB", "holding")
	pair, err := s.Database(ctx, "pair")
	s.must(errors.Join(
		want("primary", pair.Status.CurrentPrimary, "pair-2", err),
		want("databases", fmt.Sprint(s.Kubelet.Databases(), other.Databases()), "[pair-1] [pair-2]", nil),
		s.pods("here", 0)(), s.pods("there", 1)()))
	s.power("OL", "watching")
	s.must(errors.Join(restored(), s.Healthy(ctx, "single"), s.pods("here", 1)()))
}

// addControlPlane adds a node on another UPS, with a service of its own, that runs pods of this site.
func (s *scenario) addControlPlane() *kubelet.Kubelet {
	s.t.Helper()
	ctx := s.t.Context()
	peer, err := site.New(ctx, s.API, site.Options{Name: rig.UniqueName(s.t)})
	s.must(err)
	rig.CloseAfter(s.t, peer)
	runner, err := kubelet.New(ctx, s.API.Client, kubelet.Options{Node: peer.Name, Namespace: s.Name})
	s.must(err)
	rig.CloseAfter(s.t, runner)
	s.must(s.API.Patch(ctx, "/api/v1/nodes/"+peer.Name, `{"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}`))
	s.must(peer.Configure(ctx, s.DatabaseHook(), s.local("kubernetes: {namespace: $NS}")))
	s.must(peer.Service.Start())
	return runner
}
