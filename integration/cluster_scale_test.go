package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

const manyTargets = 100

// BenchmarkManyServices plays one outage, from the low battery to the last host
// call, with that many real services. Run it with -benchtime=1x.
func BenchmarkManyServices(b *testing.B) {
	for _, services := range []int{10, 30, 100} {
		b.Run(fmt.Sprint(services), func(b *testing.B) {
			var requests int64
			var took time.Duration
			for range b.N {
				r, t := outageOfMany(b, services)
				requests, took = requests+r, took+t
			}
			b.ReportMetric(float64(took.Nanoseconds())/float64(b.N), "ns/op")
			b.ReportMetric(float64(requests)/float64(b.N), "requests/op")
			b.ReportMetric(float64(requests)/float64(b.N*services), "requests/service")
		})
	}
}

func outageOfMany(b *testing.B, services int) (requests int64, took time.Duration) {
	roles := []string{"cp1", "cp2", "cp3"}
	for len(roles) < services {
		roles = append(roles, fmt.Sprint("worker", len(roles)))
	}
	f := buildFleet(b, roles...)
	for i := 1; i < manyTargets; i++ {
		f.addTarget(fmt.Sprint("app", i), "app")
	}
	// One machine plays them all, so no clock may cut the work short.
	f.hooks = strings.ReplaceAll(f.hooks, "kind: Hook\n", "kind: Hook\ntimeout: 10m\n")
	for _, n := range f.nodes {
		n.Env = []string{"GOMAXPROCS=1"}
	}
	f.start("check: {every: 0s}", "halt: {deadline: 20m, runtimeBelow: 'off', silence: 'off'}", "prepare: {runtimeBelow: 'off'}")
	f.must(rig.Wait(rig.Patience, func() error {
		before := f.gate.requests.Load()
		time.Sleep(time.Second)
		return want("the start is over", f.gate.requests.Load()-before < 5, true, nil)
	}))

	before, trigger := f.gate.requests.Load(), f.power("OB LB")
	f.must(rig.Wait(rig.Patience, each(f.nodes, callsAre(1))))
	requests, took = f.gate.requests.Load()-before, slices.MaxFunc(callTimes(f.nodes...), time.Time.Compare).Sub(trigger)
	for _, n := range f.nodes {
		n.Kill()
	}
	// All are stopped, so as many writes as targets is one each.
	var stopped corev1.ConfigMapList
	f.must(f.api.Get(b.Context(), "/api/v1/namespaces/"+f.name+"/configmaps?labelSelector=role=app", &stopped))
	for _, target := range stopped.Items {
		f.must(want(target.Name, target.Data["state"], "stopped", nil))
	}
	f.must(want("writes to the targets", len(f.writes(runStep{path: stopApp.path})), manyTargets, nil))
	f.expectOrder("targets, cordons, storage, workers, control planes",
		f.writes(stopApp), f.writes(cordonNode), f.writes(stopStorage), callTimes(f.nodes[3:]...), callTimes(f.nodes[:3]...))
	return requests, took
}
