//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lastcall-project/lastcall/integration/internal/database"
	"github.com/lastcall-project/lastcall/integration/internal/node"
	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

// The defaults of halt.deadline and host.reserve.
const (
	clusterDeadline = 45 * time.Second
	clusterReserve  = 30 * time.Second
)

const clusterConfig = `apiVersion: v1alpha1
kind: Config
ups: [{address: %q, %s}]
kubernetes: {kubeconfig: %q}
prepare: {onBattery: 2s}
restore: {onMains: 1s}
drain: {spare: app=storage}
host: {driver: systemd}
---
apiVersion: v1alpha1
kind: Hook
name: databases
cnpg: {}
---
apiVersion: v1alpha1
kind: Hook
name: storage
at: halt
scale: {targets: {apiVersion: apps/v1, kind: Deployment, namespaces: [default], names: [storage]}}
`

// The storage daemon runs on a control plane, and its one user on the worker.
const storageAndItsUser = `
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: files}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: user}
spec:
  selector: {matchLabels: {app: user}}
  template:
    metadata: {labels: {app: user}}
    spec:
      nodeSelector: {kubernetes.io/hostname: node4}
      volumes: [{name: files, persistentVolumeClaim: {claimName: files}}]
      containers:
      - name: app
        image: lastcall.test/busybox:1
        command: [sh, -c, "trap 'sleep 2; exit 0' TERM; sleep 2147483647 & wait"]
        volumeMounts: [{name: files, mountPath: /files}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: storage}
spec:
  selector: {matchLabels: {app: storage}}
  template:
    metadata: {labels: {app: storage}}
    spec:
      nodeSelector: {kubernetes.io/hostname: node2}
      containers:
      - {name: app, image: "lastcall.test/busybox:1", command: [sh, -c, "trap 'exit 0' TERM; sleep 2147483647 & wait"]}
`

var (
	volumeAttachments = schema.GroupVersionResource{Group: "storage.k8s.io", Version: "v1", Resource: "volumeattachments"}
	leases            = schema.GroupVersionResource{Group: "coordination.k8s.io", Version: "v1", Resource: "leases"}
)

// attach stands in for a CSI driver, since the lab's volumes are folders. The
// function that it returns detaches, some seconds after the volume's user has gone.
func attach(t *testing.T, lab *node.Lab) (detach func()) {
	var claim corev1.PersistentVolumeClaim
	rig.Check(t, lab.Client.Get(t.Context(), "/api/v1/namespaces/default/persistentvolumeclaims/files", &claim))
	lab.Apply(t, fmt.Sprintf(`{apiVersion: storage.k8s.io/v1, kind: VolumeAttachment, metadata: {name: files},
spec: {attacher: lastcall.test, nodeName: node4, source: {persistentVolumeName: %s}}}`, claim.Spec.VolumeName))
	user := lab.WaitPods(t, "default", "app=user", 1)[0].Name
	return func() {
		node.Eventually(t, "the volume's user has gone", func() error {
			pods, err := lab.Client.ListPods(t.Context(), "default", "app=user")
			if err == nil && slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Name == user }) {
				return errors.New("it is still there")
			}
			return err
		})
		time.Sleep(2 * time.Second)
		rig.Check(t, lab.Client.Do(t.Context(), http.MethodDelete, "/apis/storage.k8s.io/v1/volumeattachments/files", nil, nil))
	}
}

// loggedAt returns when a node's service first wrote a line with that text.
func loggedAt(t *testing.T, n *node.Node, text string) time.Time {
	t.Helper()
	log, err := n.Journal("--unit=lastcall", "--output=short-unix")
	rig.Check(t, err)
	for line := range strings.Lines(log) {
		if strings.Contains(line, text) {
			seconds, err := strconv.ParseFloat(strings.Fields(line)[0], 64)
			rig.Check(t, err)
			return time.UnixMicro(int64(seconds * 1e6))
		}
	}
	t.Fatalf("%s never logged %q:\n%s", n.Name, text, log)
	return time.Time{}
}

// It is not parallel: four nodes are all that two cores can carry.
func TestWholeCluster(t *testing.T) {
	op := database.ChooseOperator(t)
	lab := node.Start(t, node.Options{ControlPlanes: 3, Workers: 1, Images: op.Images})
	primary, worker := lab.Nodes[0], lab.Nodes[3]
	h := &host{Node: primary, lab: lab, nut: rig.NewNUT(t, rig.NUTOptions{})}
	h.ups = "ups@" + lab.Forward(t, h.nut.HostPort())
	lab.Apply(t, criticalPod)
	lab.Apply(t, storageAndItsUser)
	op.Install(t, lab)
	for _, n := range lab.Nodes {
		login := fmt.Sprintf("username: %q, password: %q", rig.NUTUser, rig.NUTPassword)
		if n == primary {
			login = fmt.Sprintf("username: %q, password: %q, role: primary", rig.NUTAdmin, rig.NUTAdminPassword)
		}
		if n.ControlPlane {
			rig.Check(t, lab.Client.Patch(t.Context(), "/api/v1/nodes/"+n.Name, `{"metadata": {"labels": {"node-role.kubernetes.io/control-plane": ""}}}`))
		}
		n.InstallLastcall(t, fmt.Sprintf(clusterConfig, h.ups, login, node.KubeconfigFile))
	}
	h.db = database.NewCluster(t, lab, "db", 2)
	h.writer = h.db.StartWriter(t)
	h.openIdleSessions(t)
	lab.WaitPods(t, "default", "app=storage", 1)
	detach := attach(t, lab)

	gone := func(event watch.EventType, _ *unstructured.Unstructured) bool { return event == watch.Deleted }
	podGone, detached := h.firstRevisions(t, rig.Pods, gone), h.firstRevisions(t, volumeAttachments, gone)
	podEnded := h.firstRevisions(t, rig.Pods, func(event watch.EventType, o *unstructured.Unstructured) bool {
		containers, _, _ := unstructured.NestedSlice(o.Object, "status", "containerStatuses")
		return event == watch.Deleted || o.GetDeletionTimestamp() != nil && !strings.Contains(fmt.Sprint(containers), "running:")
	})
	podStopping := h.firstRevisions(t, rig.Pods, func(_ watch.EventType, o *unstructured.Unstructured) bool { return o.GetDeletionTimestamp() != nil })
	cordoned := h.firstRevisions(t, rig.Nodes, func(_ watch.EventType, o *unstructured.Unstructured) bool {
		unschedulable, _, _ := unstructured.NestedBool(o.Object, "spec", "unschedulable")
		return unschedulable
	})
	committed := h.firstRevisions(t, leases, func(_ watch.EventType, o *unstructured.Unstructured) bool {
		return strings.Contains(o.GetAnnotations()["lastcall/status"], `"committed":true`)
	})

	trigger := h.power(t, "OB LB")
	detach()
	var called, offAt []time.Time
	for _, n := range lab.Nodes {
		offAt = append(offAt, n.WaitOff(t))
		off := offAt[len(offAt)-1].Sub(trigger)
		called = append(called, loggedAt(t, n, "calling the host"))
		took := called[len(called)-1].Sub(trigger)
		t.Logf("%s: host called after %.1f s, off after %.1f s", n.Name, took.Seconds(), off.Seconds())
		if took > clusterDeadline || off > clusterDeadline+clusterReserve {
			t.Errorf("%s was late", n.Name)
		}
	}
	for i := 1; i <= 2; i++ {
		if !called[3].Before(called[i]) || !called[i].Before(called[0]) {
			t.Errorf("the order was not the worker, the control planes, the NUT primary: %v", called)
		}
		if !offAt[i].Before(offAt[0]) {
			t.Errorf("the last control plane still had a quorum, so this proved less than it should: off at %v", offAt)
		}
	}
	if clean := h.requireClean(t); !clean.Before(loggedAt(t, primary, "cordon is done")) {
		t.Errorf("the databases were clean only at %v", clean)
	}
	cordons := []int{cordoned("node1"), cordoned("node2"), cordoned("node3"), cordoned("node4")}
	order := []int{
		0, max(podEnded("db-1"), podEnded("db-2")), slices.Min(cordons), slices.Max(cordons),
		podStopping("user-"), podGone("user-"), detached("files"), podStopping("storage-"), committed("node-" + worker.Name),
	}
	if !slices.IsSorted(order) || slices.Contains(order[1:], 0) {
		t.Errorf("the databases' end, the first and last cordon, the user's eviction and end, the detach, the storage's stop and the commit came at revisions %v", order[1:])
	}

	h.power(t, "OL")
	rig.Check(t, h.nut.Restart())
	on := time.Now()
	for _, i := range []int{3, 2, 0} {
		lab.Nodes[i].Boot(t)
	}
	h.waitPhase(t, "restoring")
	node.Eventually(t, "there is a quorum", func() error { return lab.Client.Get(t.Context(), "/api/v1/nodes", nil) })
	rig.Consistently(t, 3*time.Second, "the first nodes back wait for the last", func() error {
		if self, err := lab.Client.GetNode(t.Context(), worker.Name); err == nil && !self.Spec.Unschedulable {
			return errors.New("the worker is uncordoned")
		}
		return nil
	})
	lab.Nodes[1].Boot(t)
	h.writer.WaitServing(t)
	t.Logf("serving %.1f s after the first power on", time.Since(on).Seconds())
	h.db.WaitHealthy(t)
	for _, app := range []string{"storage", "user"} {
		lab.WaitPods(t, "default", "app="+app, 1)
	}
	for _, n := range lab.Nodes {
		h.Node = n
		h.requireRestored(t)
	}
	var storage metav1.PartialObjectMetadata
	rig.Check(t, lab.Client.Get(t.Context(), "/apis/apps/v1/namespaces/default/deployments/storage", &storage))
	if marks := fmt.Sprint(storage.Annotations); strings.Contains(marks, "undo.lastcall") {
		t.Errorf("a mark stays: %s", marks)
	}
}
