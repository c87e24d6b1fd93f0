//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lastcall-project/lastcall/integration/internal/node"
	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

const appManifest = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: %[1]s}
spec:
  selector: {matchLabels: {app: %[1]s}}
  template:
    metadata: {labels: {app: %[1]s}}
    spec:
      containers:
      - name: app
        image: lastcall.test/busybox:1
        command: [sh, -c, "trap 'sleep %[2]d; exit 0' TERM; sleep 2147483647 & wait"]
`

const blockingBudget = `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: guarded}
spec: {minAvailable: 1, selector: {matchLabels: {app: guarded}}}
`

const storeManifest = `
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: store}
spec:
  selector: {matchLabels: {app: store}}
  template:
    metadata: {labels: {app: store}}
    spec:
      containers: [{name: app, image: "lastcall.test/busybox:1", volumeMounts: [{name: data, mountPath: /data}]}]
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
`

// No CSI driver runs here, so the test attaches and detaches.
const attachment = `
apiVersion: storage.k8s.io/v1
kind: VolumeAttachment
metadata: {name: store}
spec: {attacher: lastcall.test, nodeName: %s, source: {persistentVolumeName: %s}}
`

// runApp starts a Deployment whose one pod takes some seconds to stop.
func (h *host) runApp(t *testing.T, name string, stopSeconds int) {
	t.Helper()
	h.lab.Apply(t, fmt.Sprintf(appManifest, name, stopSeconds))
	h.lab.WaitPods(t, "default", "app="+name, 1)
}

// firstRevisions watches a resource until the API server goes. The function
// that it returns gives, by name, the etcd revision at which each object first met the test.
func (h *host) firstRevisions(t *testing.T, resource schema.GroupVersionResource, test func(watch.EventType, *unstructured.Unstructured) bool) func(prefix string) int {
	t.Helper()
	// Debian's etcd is too old for a watch that starts from no version.
	watcher, err := h.lab.Client.Dynamic.Resource(resource).Watch(t.Context(), metav1.ListOptions{ResourceVersion: "0"})
	rig.Check(t, err)
	revisions := map[string]int{}
	var watching sync.WaitGroup
	watching.Go(func() {
		for event := range watcher.ResultChan() {
			if o, ok := event.Object.(*unstructured.Unstructured); ok && revisions[o.GetName()] == 0 && test(event.Type, o) {
				revisions[o.GetName()], _ = strconv.Atoi(o.GetResourceVersion())
			}
		}
	})
	return func(prefix string) int {
		watching.Wait()
		for name, revision := range revisions {
			if strings.HasPrefix(name, prefix) {
				return revision
			}
		}
		return 0
	}
}

func TestDrain(t *testing.T) {
	h := newHost(t, 1)
	h.lab.Apply(t, blockingBudget)
	h.runApp(t, "web", 0)
	h.runApp(t, "guarded", 2)
	h.lab.Apply(t, storeManifest)
	store := h.lab.WaitPods(t, "default", "app=store", 1)[0]
	h.lab.Apply(t, fmt.Sprintf(attachment, h.Name, filepath.Base(h.lab.VolumeDir(t, "default", "data-store-0"))))
	h.protect(t)

	cordoned := h.firstRevisions(t, rig.Nodes, func(_ watch.EventType, o *unstructured.Unstructured) bool {
		unschedulable, _, _ := unstructured.NestedBool(o.Object, "spec", "unschedulable")
		return unschedulable
	})
	deleted := h.firstRevisions(t, rig.Pods, func(_ watch.EventType, o *unstructured.Unstructured) bool {
		// The kubelet ends pods without deleting them, but controllers then delete what it ended.
		phase, _, _ := unstructured.NestedString(o.Object, "status", "phase")
		return o.GetDeletionTimestamp() != nil && phase == "Running"
	})
	gone := h.firstRevisions(t, rig.Pods, func(event watch.EventType, _ *unstructured.Unstructured) bool { return event == watch.Deleted })
	shuttingDown := h.firstRevisions(t, rig.Nodes, func(_ watch.EventType, o *unstructured.Unstructured) bool {
		return strings.Contains(fmt.Sprint(o.Object["status"]), "node is shutting down")
	})
	trigger := h.power(t, "OB LB")
	node.Eventually(t, "the pod with a volume is gone", func() error {
		pods, err := h.lab.Client.ListPods(t.Context(), "default", "app=store")
		if err == nil && len(pods) > 0 && pods[0].UID == store.UID {
			return errors.New("it is not")
		}
		return err
	})
	rig.Consistently(t, 2*time.Second, "the drain waits for the volume", func() error {
		if phase, err := h.Phase(); phase != "draining" {
			return errors.Join(errors.New("lastcall is "+phase), err)
		}
		return nil
	})
	rig.Check(t, h.lab.Client.Do(t.Context(), http.MethodDelete, "/apis/storage.k8s.io/v1/volumeattachments/store", nil, nil))
	o := h.requireCleanHalt(t, trigger)

	for _, app := range []string{"web-", "guarded-"} {
		order := []int{0, deleted("db-1"), cordoned(h.Name), deleted(app), gone(app), deleted("store-0"), gone("store-0")}
		if notice := shuttingDown(h.Name); notice != 0 { // A quick kubelet may stop before it has said so.
			order = append(order, notice)
		}
		for i := range order[1:] {
			if order[i] >= order[i+1] {
				t.Errorf("the database's stop, the cordon, the deletion and the end of %s* and of store-0, and the host's shutdown came at revisions %v", app, order[1:])
				break
			}
		}
	}
	for _, spared := range []string{"cnpg-controller-manager-", "network-"} {
		if deleted(spared) != 0 {
			t.Errorf("%s* was drained", spared)
		}
	}

	o.serving = h.comeBack(t)
	t.Log(o)
	for _, app := range []string{"web", "guarded", "store"} {
		h.lab.WaitPods(t, "default", "app="+app, 1)
	}
}

func TestHardKillInMidRun(t *testing.T) {
	h := newHost(t, 1)
	h.runApp(t, "slow", 25)
	h.protect(t)
	h.power(t, "OB LB")
	node.Eventually(t, "the node is cordoned", func() error {
		self, err := h.lab.Client.GetNode(t.Context(), h.Name)
		if err == nil && !self.Spec.Unschedulable {
			return errors.New("it is not")
		}
		return err
	})
	h.Kill(t)
	if phase, err := h.Phase(); phase != "draining" {
		t.Fatalf("the kill found lastcall %s (error %v)", phase, err)
	}
	h.requireClean(t)
	t.Logf("serving %v after power on", h.comeBack(t).Round(100*time.Millisecond))
	h.lab.WaitPods(t, "default", "app=slow", 1)
}
