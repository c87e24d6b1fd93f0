package integration

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/standin/kubelet"
)

// largeFleet is the smallest whose workers follow a relay. Its last worker has a
// pod that does not stop until it is told to.
type largeFleet struct {
	*fleet
	planes, workers []*fleetNode
}

func newLargeFleet(t *testing.T, planes int) largeFleet {
	f := newFleet(t, manyRoles(planes, 9)...)
	slow := f.nodes[len(f.nodes)-1]
	slow.addPod("web")
	slow.kubelet.Inject("web", kubelet.SlowToStop)
	return largeFleet{f, f.nodes[:planes], f.nodes[planes:]}
}

func (f largeFleet) letThePodStop() {
	f.nodes[len(f.nodes)-1].kubelet.Cure("web", kubelet.SlowToStop)
}

func (f largeFleet) awaitDrain(relay *fleetNode, followers []*fleetNode) {
	f.t.Helper()
	f.await("all are cordoned", each(f.nodes, cordonIs(true)))
	f.await("the workers follow "+relay.name, each(followers, follows(relay)))
}

func follows(relay *fleetNode) func(*fleetNode) error {
	return func(n *fleetNode) error {
		lease, err := n.lease()
		status := lease.Annotations["lastcall/status"]
		return want("the relay is named in "+status, strings.Contains(status, fmt.Sprintf(`"follows":%q`, relay.name)), true, err)
	}
}

func (f largeFleet) expectAllToWaitForThePod() {
	f.t.Helper()
	f.keep("storage and hosts wait for the pod", func() error {
		return errors.Join(f.stopped("app")(), each(f.nodes, callsAre(0))())
	})
}

func (f largeFleet) expectHaltInOrder(planes ...*fleetNode) {
	f.t.Helper()
	f.letThePodStop()
	f.await("the hosts are called", each(slices.Concat(f.workers, planes), callsAre(1)))
	f.expectOrder("application, cordons, drain, storage, workers, control planes",
		f.writes(stopApp), f.writes(cordonNode), f.stopTimes("web"), f.writes(stopStorage), callTimes(f.workers...), callTimes(planes...))
}

func TestLargeClusterKeepsItsOrderThoughItsRelayDies(t *testing.T) {
	f := newLargeFleet(t, 2)
	first, second := f.planes[0], f.planes[1]
	f.start("halt: {deadline: 5m}")
	f.power("OB LB")
	f.awaitDrain(first, f.workers)
	first.Kill()
	f.awaitDrain(second, f.workers)
	f.expectAllToWaitForThePod()
	f.expectHaltInOrder(second)

	for _, n := range f.nodes {
		n.switchOff()
	}
	f.power("OL CHRG")
	for _, n := range f.nodes {
		n.boot()
	}
	f.expectPutBack()
	f.expectNoFlipFlop()
}

func TestLargeClusterWhoseControlPlaneCannotRelay(t *testing.T) {
	f := newLargeFleet(t, 1)
	f.gate.rewrite(func(path string, body []byte) []byte {
		if strings.Contains(path, "/leases") && bytes.Contains(body, []byte(`"name":"node-`+f.planes[0].name)) {
			return bytes.ReplaceAll(body, []byte(`,\"relays\":true`), nil)
		}
		return body
	})
	f.start("halt: {deadline: 5m}")
	f.power("OB LB")
	f.awaitDrain(f.workers[0], f.workers[1:])
	f.expectAllToWaitForThePod()
	f.expectHaltInOrder(f.planes...)
}

func TestLargeClusterInABlipAndThenWithTheAPICut(t *testing.T) {
	f := newLargeFleet(t, 1)
	f.start("halt: {deadline: 5m}")
	f.power("OB LB")
	f.awaitDrain(f.planes[0], f.workers)
	f.power("OL CHRG")
	f.expectPutBack()
	f.expectNoFlipFlop()
	f.must(each(f.nodes, callsAre(0))())

	for _, n := range f.nodes {
		n.configure(fleetClock)
		f.must(n.Restart())
	}
	f.await("all services are watching", each(f.nodes, phaseIs("watching")))
	f.power("OB DISCHRG")
	f.await("the workers follow", each(f.workers, follows(f.planes[0])))
	f.must(each(f.nodes, func(n *fleetNode) error { return n.link.Freeze() })())
	f.expectCallsOnTime(f.power("OB LB"), f.nodes...)
}

// The relay has seen no trigger, so the commit cannot come through it.
func TestLargeClusterSharesItsCommit(t *testing.T) {
	f := newLargeFleet(t, 1)
	relay, hurried := f.planes[0], f.workers[0]
	relay.configure(fmt.Sprintf("ups: [{address: %q, id: %q}]", f.nut.UPS(1).Address(), hurried.ups.Address()))
	hurried.configure("halt: {deadline: 8s}")
	f.start("halt: {deadline: 40s}")

	f.power("OB LB")
	f.await("the workers follow", each(f.workers[1:], follows(relay)))
	f.await("one has committed", hurried.is(callsAre(1)))
	f.power("OL CHRG")
	f.letThePodStop()
	f.await("the others halt although mains is back", each(f.workers, callsAre(1)))
	f.must(errors.Join(callsAre(0)(relay), relay.watching()))
}
