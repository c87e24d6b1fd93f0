//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lastcall-project/lastcall/integration/internal/node"
	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

// Each pod of the StatefulSet turns Ready only once the test has put a file
// with its UID on the node.
const restartWorkloads = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: gated}
spec:
  replicas: 3
  podManagementPolicy: Parallel
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: gated}}
  template:
    metadata: {labels: {app: gated}}
    spec:
      volumes: [{name: gates, hostPath: {path: /root/gates, type: DirectoryOrCreate}}]
      containers:
      - name: main
        image: lastcall.test/busybox:1
        env: [{name: POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}]
        volumeMounts: [{name: gates, mountPath: /gates}]
        readinessProbe: {periodSeconds: 1, timeoutSeconds: 30, exec: {command: [sh, -c, "test -e /gates/$POD_UID"]}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec: {containers: [{name: main, image: "lastcall.test/busybox:1"}]}
`

const restartHook = `
apiVersion: v1alpha1
kind: Hook
name: fresh
restart: {targets: {names: [gated, agent]}}
`

// TestHooksUnderARealKubelet shares one node, since starting it takes longest.
func TestHooksUnderARealKubelet(t *testing.T) {
	t.Parallel()
	lab := node.Start(t, node.Options{Images: []node.Image{cephStandIn}})
	t.Run("restart", func(t *testing.T) { testRestart(t, lab) })
	t.Run("exec and http", func(t *testing.T) { testCallsIntoPods(t, lab) })
	t.Run("rook-ceph", func(t *testing.T) { testRookRecipe(t, lab) })
}

func testRestart(t *testing.T, lab *node.Lab) {
	n := lab.Nodes[0]
	lab.Apply(t, restartWorkloads)
	seen := map[string]bool{}
	awaitNewPod := func() (fresh corev1.Pod, ready int) {
		node.Eventually(t, "a new pod runs", func() error {
			pods, err := lab.Client.ListPods(t.Context(), "default", "app=gated")
			i := slices.IndexFunc(pods, func(pod corev1.Pod) bool { return !seen[string(pod.UID)] && pod.Status.Phase == corev1.PodRunning })
			if i < 0 {
				return fmt.Errorf("none of %d is new (error %w)", len(pods), err)
			}
			fresh, seen[string(pods[i].UID)] = pods[i], true
			ready = len(slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !rig.PodReady(pod) || pod.DeletionTimestamp != nil }))
			return nil
		})
		return fresh, ready
	}
	letIn := func(pod corev1.Pod) { n.Must(t, "touch", "/root/gates/"+string(pod.UID)) }
	for range 3 {
		pod, _ := awaitNewPod()
		letIn(pod)
	}
	lab.WaitPods(t, "default", "app=gated", 3)
	oldAgent := lab.WaitPods(t, "default", "app=agent", 1)[0]

	ups := guardWithOwnUPS(t, lab, n, restartHook)
	rig.Check(t, ups.SetStatus("OB"))
	awaitNodePhase(t, n, "holding")
	rig.Check(t, ups.SetStatus("OL"))
	for _, want := range []string{"gated-2", "gated-1", "gated-0"} {
		pod, ready := awaitNewPod()
		if pod.Name != want || ready != 2 {
			t.Fatalf("%s was replaced with %d others Ready, want %s with 2", pod.Name, ready, want)
		}
		rig.Consistently(t, 2*time.Second, "the restart is not done while "+want+" is unready", func() error {
			if phase, err := n.Phase(); phase != "restoring" {
				return fmt.Errorf("the node is %q (error %w)", phase, err)
			}
			return nil
		})
		letIn(pod)
	}
	awaitNodePhase(t, n, "watching")

	pods, err := lab.Client.ListPods(t.Context(), "default", "app in (gated,agent)")
	rig.Check(t, err)
	for _, pod := range pods {
		if !rig.PodReady(pod) || pod.UID == oldAgent.UID || pod.Name != pods[0].Name && !seen[string(pod.UID)] {
			t.Errorf("%s is unready, old, or was replaced twice", pod.Name)
		}
	}
	if len(pods) != 4 {
		t.Errorf("%d pods are left, want 4", len(pods))
	}
}
