package hooks

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
	"github.com/lastcall-project/lastcall/integration/internal/standin/kubelet"
)

const scaleAll = "name: apps\nscale: {targets: {namespaces: [$NS]}}"

func TestScaleWaitsForPodsAndLeavesNoMark(t *testing.T) {
	s := newScenario(t)
	s.apply(workload("Deployment", "web", 2, ""), workload("StatefulSet", "queue", 1, ""), workload("Deployment", "idle", 0, ""),
		workload("Deployment", "some-operator", 1, ""),
		workload("StatefulSet", "fragile", 1, "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete},"))
	spared := func() error { return errors.Join(s.pods("some-operator", 1)(), s.pods("fragile", 1)()) }
	running := func() error { return errors.Join(s.pods("web", 2)(), s.pods("queue", 1)(), spared()) }
	s.await("all runs", running)
	s.await("the idle Deployment has its revision", func() error {
		return want("revision", s.get(deployments+"idle").Annotation("deployment.kubernetes.io/revision"), "1", nil)
	})
	untouched := s.unchanged(deployments+"idle", deployments+"some-operator", statefulSets+"fragile")
	restored := s.unchanged(deployments+"web", statefulSets+"queue")
	copies := func(count int) func() error {
		return func() error {
			return want("copies", strings.Count(fmt.Sprint(annotationsOf(s, replicaSets)), "undo.lastcall/apps"), count, nil)
		}
	}
	s.Kubelet.Inject("queue-0", kubelet.SlowToStop)
	s.watch(scaleAll)

	s.power("OB", "preparing")
	s.await("web is gone", s.pods("web", 0))
	s.stays("preparing")
	s.Kubelet.Cure("queue-0", kubelet.SlowToStop)
	s.reaches("holding")
	s.must(errors.Join(s.pods("queue", 0)(), spared(), untouched()))
	s.logs("fragile", "would delete the volumes")
	s.await("Kubernetes has copied the record to the ReplicaSet", copies(1))

	s.power("OL", "watching")
	s.must(errors.Join(running(), restored(), untouched(), copies(0)()))
	// This conflicts if lastcall still owns the count.
	s.apply(workload("Deployment", "web", 3, ""), workload("StatefulSet", "queue", 2, ""))
}

func annotationsOf(s *scenario, list string) (all []any) {
	for _, item := range s.get(list).Items("items") {
		all = append(all, item.Child("metadata", "annotations"))
	}
	return all
}

func TestARevertIsRedoneThreeTimesAndItsManagerNamed(t *testing.T) {
	s := newScenario(t)
	s.apply(workload("StatefulSet", "web", 1, ""))
	s.await("it runs", s.pods("web", 1))
	restored := s.unchanged(statefulSets + "web")
	replicas := func(count int64) func() error {
		return func() error { return want("replicas", s.get(statefulSets+"web").Int("spec", "replicas"), count, nil) }
	}
	revert := func() {
		path := s.local(statefulSets + "web?fieldManager=kustomize-controller")
		s.must(s.API.Do(t.Context(), http.MethodPatch, path, map[string]any{"spec": map[string]any{"replicas": 1}}, nil))
	}
	s.watch(scaleAll)
	s.power("OB", "holding")

	for range 3 {
		revert()
		s.await("the change is made again", replicas(0))
	}
	revert()
	s.logs("kustomize-controller reverts spec.replicas", "freeze it")
	rig.Consistently(t, quiet, "lastcall has given up", replicas(1))

	s.power("OL", "watching")
	s.must(restored())
}

func TestRestartReplacesADeploymentsPodsOnceAfterTheOutage(t *testing.T) {
	s := newScenario(t)
	s.apply(workload("Deployment", "web", 2, ""))
	s.await("it runs", s.pods("web", 2))
	unchanged := s.unchanged(deployments + "web")
	s.watch("name: fresh\nrestart: {targets: {names: [web], namespaces: [$NS]}}")

	s.power("OB", "holding")
	s.must(want("pods stopped before the restore", len(s.Kubelet.Stops()), 0, nil))
	s.power("OL", "watching")
	s.must(errors.Join(want("pods stopped", len(s.Kubelet.Stops()), 2, nil), s.pods("web", 2)(), unchanged()))
}
