package patch

import (
	"fmt"
	"testing"

	"github.com/lastcall-project/lastcall/hooks/internal/hooktest"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

const queues = "targets: {apiVersion: example.org/v1, kind: Queue}\n"

func queue(rest string) string {
	return "{apiVersion: example.org/v1, kind: Queue, metadata: {name: q}, " + rest + "}"
}

func TestDoneNeedsTheConditionAndThePods(t *testing.T) {
	pod := hooktest.Pod{Name: "q-0", Labels: "queue: q", Unready: true}
	b := hooktest.New(t, Kind, queues+`
set: {spec: {paused: true}}
until: object.status.state == "paused"
pods: queue={name}
healthy: object.status.state == "ready"`,
		queue("spec: {}"), pod.String(), hooktest.Pod{Name: "r-0", Labels: "queue: r"}.String()).Targets("ns/q")
	b.Next(hook.Stop, "wait", "no such key: status")
	b.Put(queue("status: {state: paused}"))
	b.Next(hook.Stop, "wait", "pods to end: q-0")
	b.Remove("q-0")
	b.Next(hook.Stop, "done", "spec.paused")

	b.Next(hook.Healthy, "wait", `== "ready"`)
	b.Put(queue("status: {state: ready}"))
	b.Next(hook.Healthy, "wait", "pods to appear")
	b.Put(pod.String())
	b.Next(hook.Healthy, "wait", "Ready: q-0")
	pod.Unready = false
	b.Put(pod.String())
	b.Next(hook.Healthy, "done", "")
}

func TestFallbackStaysInLaterPasses(t *testing.T) {
	b := hooktest.New(t, Kind, queues+"set: {spec: {mode: drain}}\nfallback: {spec: {mode: drop}}", queue("spec: {}")).Targets("ns/q")
	for i, goal := range []hook.Goal{hook.Stop, hook.Fallback, hook.Stop} {
		if got, want := hook.Object(b.Next(goal, "done", "").Set).Text("spec", "mode"), []string{"drain", "drop", "drop"}[i]; got != want {
			t.Errorf("call %d set %s, want %s", i, got, want)
		}
	}
}

func TestWhenLeavesOthersAlone(t *testing.T) {
	b := hooktest.New(t, Kind, queues+"set: {spec: {paused: true}}\nwhen: object.spec.size > 0", queue("spec: {size: 0}")).Targets("ns/q")
	if step := b.Next(hook.Stop, "done", "left alone"); step.Set != nil {
		t.Errorf("set %v", step.Set)
	}
}

func TestRefusesToLoseVolumes(t *testing.T) {
	const set = `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: s},
  spec: {replicas: 1, persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}}}`
	hooktest.New(t, Kind, "{targets: {kind: StatefulSet}, set: {spec: {replicas: 0}}}", set).
		Targets("ns/s").Next(hook.Stop, "failed", "would delete the volumes")
	hooktest.New(t, Kind, queues+"set: {spec: {paused: true}}\npods: queue={name}",
		queue("spec: {}"), set, hooktest.Pod{Name: "s-0", Labels: "queue: q", Owner: "StatefulSet/s"}.String()).
		Targets("ns/q").Next(hook.Stop, "failed", "volumes of StatefulSet ns/s")
}

func TestNeedsNameExactlyTheFields(t *testing.T) {
	h, err := hooktest.Build(Kind, queues+"set: {metadata: {labels: {a.b/c: x}}, spec: {old: null}}\nfallback: {spec: {list: [1]}}")
	if err != nil {
		t.Fatal(err)
	}
	if got, want := fmt.Sprint(h.Needs()[0].Fields), "[[metadata labels a.b/c] [spec old] [spec list]]"; got != want || len(h.Needs()) != 1 {
		t.Errorf("got %+v, want one need with %s", h.Needs(), want)
	}
}

func TestBadSections(t *testing.T) {
	hooktest.Rejects(t, Kind, map[string]string{
		"set: {spec: {a: 1}}":                           "targets.kind: is missing",
		queues:                                          "set: is missing",
		queues + "set: {status: {a: 1}}":                "set.status.a: cannot",
		queues + "set: {spec.paused: true}":             "set.spec.paused: is a dotted path",
		queues + "set: {spec: {}}":                      "set.spec: is an empty map",
		queues + "set: {spec: {a: .nan}}":               "set: cannot be sent",
		queues + "set: {metadata: {annotations: null}}": "set.metadata.annotations: cannot",
		queues + "set: {metadata: {labels: {a: true}}}": "set.metadata.labels.a: is not a string",
		queues + "set: {spec: {a: 1}}\nuntil: status.a": "until: undeclared",

		queues + "set: {metadata: {annotations: {undo.lastcall/x: y}}}": "set.metadata.annotations.undo.lastcall/x:",
	})
}
