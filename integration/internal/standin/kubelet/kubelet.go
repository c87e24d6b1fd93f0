// Package kubelet stands in for the scheduler, one node's kubelet, and the
// PostgreSQL in each of its CloudNativePG pods. Nothing really runs. Every
// database has an idle client, so a smart shutdown takes its whole timeout.
package kubelet

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

// Options shapes a kubelet.
type Options struct {
	// Node is the name of the Node that the kubelet registers.
	Node string
	// Namespace limits the pods that it schedules and runs. Empty means all.
	Namespace string
	// StopDelay is how long any pod takes to end, after a smart wait if it has one.
	StopDelay time.Duration
}

// Fault is something that goes wrong with a pod.
type Fault int

const (
	// Unschedulable keeps a new pod Pending.
	Unschedulable Fault = iota
	// SlowToStop keeps a terminating pod, and its database, running.
	SlowToStop
	// MissesFastStop begins the smart wait even if smartShutdownTimeout is 0, as an
	// instance does that has not read the new value yet.
	MissesFastStop
)

// Stop is the end of a pod's process.
type Stop struct {
	Pod string
	At  time.Time
	// Clean is false if the pod was removed by force or its grace ran out.
	Clean bool
}

type fault struct {
	pod  string
	kind Fault
}

// Kubelet runs one node. Pods are known by their names alone.
type Kubelet struct {
	client  *rig.Client
	options Options
	server  *http.Server

	mu        sync.Mutex
	loop      *rig.Loop
	faults    map[fault]bool
	processes map[types.UID]*process
	stops     []Stop
}

// New registers a ready Node and starts its kubelet.
func New(ctx context.Context, client *rig.Client, options Options) (*Kubelet, error) {
	k := &Kubelet{client: client, options: options, faults: map[fault]bool{}, processes: map[types.UID]*process{}}
	port, err := k.serve()
	if err != nil {
		return nil, err
	}
	if err := k.register(ctx, port); err != nil {
		return nil, errors.Join(err, k.Close())
	}
	k.Resume()
	return k, nil
}

func (k *Kubelet) register(ctx context.Context, port int) error {
	const node = `{apiVersion: v1, kind: Node, metadata: {name: %q, labels: {kubernetes.io/hostname: %[1]q}}}`
	if err := k.client.Apply(ctx, fmt.Sprintf(node, k.options.Node)); err != nil {
		return err
	}
	return k.client.Patch(ctx, "/api/v1/nodes/"+k.options.Node+"/status", fmt.Sprintf(`{"status": {
		"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
		"daemonEndpoints": {"kubeletEndpoint": {"Port": %d}},
		"conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady"}]}}`, port))
}

// Resume undoes Pause.
func (k *Kubelet) Resume() {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.loop != nil {
		return
	}
	api, namespace := k.client.Dynamic, k.options.Namespace
	k.loop = rig.StartLoop(k.reconcile,
		rig.Source{Resource: api.Resource(rig.Pods).Namespace(namespace)},
		rig.Source{Resource: api.Resource(operator.Clusters).Namespace(namespace)},
		rig.Source{Resource: api.Resource(rig.Nodes), FieldSelector: "metadata.name=" + k.options.Node})
}

// Pause leaves all pods as they are.
func (k *Kubelet) Pause() {
	k.mu.Lock()
	loop := k.loop
	k.loop = nil
	k.mu.Unlock()
	loop.Stop()
}

// Close stops the kubelet. The Node stays.
func (k *Kubelet) Close() error {
	k.Pause()
	return k.server.Close()
}

// Inject makes a fault apply to the pods of that name, until Cure.
func (k *Kubelet) Inject(pod string, kind Fault) { k.setFault(fault{pod, kind}, true) }

// Cure undoes Inject.
func (k *Kubelet) Cure(pod string, kind Fault) { k.setFault(fault{pod, kind}, false) }

func (k *Kubelet) setFault(f fault, present bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.faults[f] = present
	k.loop.Wake()
}

// Stops returns the ends of all processes so far, oldest first. A fence stops
// a database, although its pod stays.
func (k *Kubelet) Stops() []Stop {
	k.mu.Lock()
	defer k.mu.Unlock()
	return slices.Clone(k.stops)
}

// Databases returns the sorted names of the pods in which PostgreSQL runs.
func (k *Kubelet) Databases() []string {
	k.mu.Lock()
	defer k.mu.Unlock()
	var names []string
	for _, p := range k.processes {
		if p.database && p.running {
			names = append(names, p.name)
		}
	}
	slices.Sort(names)
	return names
}
