// Package operator stands in for CloudNativePG's operator, which cannot be
// installed without a registry. It keeps the real one's awkward habits: a
// fail-closed webhook, no hibernation of an unhealthy or fenced cluster, and a
// phase that says healthy while nothing runs. Pod status is left to a kubelet.
package operator

import (
	"cmp"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

//go:embed crds.yaml
var crds string

// Options shapes an operator. The zero value suits an API server on loopback
// and the stand-in kubelet.
type Options struct {
	// Namespace limits the operator and its webhook. Empty means all.
	Namespace string
	// InstanceSpec gives the spec of the pod named instance. Its first container
	// should be named Container. The grace period defaults to spec.stopDelay.
	InstanceSpec func(cluster Cluster, instance string) corev1.PodSpec
	// PoolerSpec gives the spec of a Pooler's pods.
	PoolerSpec func(pooler Pooler) corev1.PodSpec
	// Listen is the webhook's host:port. The default is a free port on loopback.
	Listen string
	// Service, if set, is how the API server reaches the webhook, on its port 443.
	// The caller makes the Service. Otherwise the API server dials Listen.
	Service types.NamespacedName
}

// Operator is a control loop and a webhook. Its methods are for one goroutine.
type Operator struct {
	client      *rig.Client
	options     Options
	certificate rig.Certificate
	loop        *rig.Loop
	webhook     *http.Server
	onReview    atomic.Pointer[func()]
}

// InstallCRDs defines Cluster and Pooler. New does it too.
func InstallCRDs(ctx context.Context, client *rig.Client) error {
	if err := client.Apply(ctx, crds); err != nil {
		return err
	}
	for _, kind := range []string{"Cluster", "Pooler"} {
		if _, err := client.WaitForKind(ctx, groupVersion.WithKind(kind)); err != nil {
			return err
		}
	}
	return nil
}

// New installs the definitions and the webhook configuration, and starts the operator.
func New(ctx context.Context, client *rig.Client, options Options) (o *Operator, err error) {
	if options.InstanceSpec == nil {
		options.InstanceSpec = func(Cluster, string) corev1.PodSpec { return placeholder(Container) }
	}
	if options.PoolerSpec == nil {
		options.PoolerSpec = func(Pooler) corev1.PodSpec { return placeholder("pgbouncer") }
	}
	if options.Listen == "" {
		port, err := rig.FreePort()
		if err != nil {
			return nil, err
		}
		options.Listen = fmt.Sprintf("127.0.0.1:%d", port)
	}
	o = &Operator{client: client, options: options}
	if err := InstallCRDs(ctx, client); err != nil {
		return nil, err
	}
	if err := o.registerWebhook(ctx); err != nil {
		return nil, err
	}
	return o, o.Start()
}

func placeholder(container string) corev1.PodSpec {
	return corev1.PodSpec{Containers: []corev1.Container{{Name: container, Image: "none"}}}
}

// Start starts the loop and the webhook, whichever is stopped.
func (o *Operator) Start() error {
	o.StartLoop()
	return o.StartWebhook()
}

// Close stops both, as the death of the operator's pod does. The webhook
// configuration stays, so changes to Clusters and Poolers are refused.
func (o *Operator) Close() error {
	o.StopLoop()
	return o.StopWebhook()
}

// StartLoop makes the operator act on its objects.
func (o *Operator) StartLoop() {
	if o.loop != nil {
		return
	}
	api, namespace := o.client.Dynamic, o.options.Namespace
	o.loop = rig.StartLoop(o.reconcile,
		rig.Source{Resource: api.Resource(Clusters).Namespace(namespace)},
		rig.Source{Resource: api.Resource(Poolers).Namespace(namespace)},
		rig.Source{Resource: api.Resource(rig.Pods).Namespace(namespace)})
}

// StopLoop makes the operator ignore its objects. The webhook is not affected.
func (o *Operator) StopLoop() {
	o.loop.Stop()
	o.loop = nil
}

// Err returns why the running loop's latest pass failed, if it did.
func (o *Operator) Err() error {
	if o.loop == nil {
		return nil
	}
	return o.loop.Err()
}

func (o *Operator) reconcile(ctx context.Context) error {
	var clusters struct{ Items []Cluster }
	var poolers struct{ Items []Pooler }
	if err := o.client.Get(ctx, ClusterPath(o.options.Namespace, ""), &clusters); err != nil {
		return err
	}
	if err := o.client.Get(ctx, PoolerPath(o.options.Namespace, ""), &poolers); err != nil {
		return err
	}
	pods, err := o.client.ListPods(ctx, o.options.Namespace, ClusterLabel)
	if err != nil {
		return err
	}
	for _, cluster := range clusters.Items {
		err = errors.Join(err, o.reconcileCluster(ctx, cluster, ownedBy(&cluster, pods)))
	}
	for _, pooler := range poolers.Items {
		err = errors.Join(err, o.reconcilePooler(ctx, pooler, ownedBy(&pooler, pods)))
	}
	return err
}

func ownedBy(owner metav1.Object, pods []corev1.Pod) []corev1.Pod {
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool {
		return !metav1.IsControlledBy(&pod, owner)
	})
}

func childOf(owner metav1.Object, kind, name string, labels map[string]string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Namespace: owner.GetNamespace(), Name: name, Labels: labels,
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(owner, groupVersion.WithKind(kind))},
	}
}

func (o *Operator) createPod(ctx context.Context, pod corev1.Pod, grace int64) error {
	pod.Spec.TerminationGracePeriodSeconds = cmp.Or(pod.Spec.TerminationGracePeriodSeconds, &grace)
	return o.client.Do(ctx, http.MethodPost, rig.PodPath(pod.Namespace, ""), pod, nil)
}

func (o *Operator) deletePod(ctx context.Context, pod corev1.Pod) error {
	options := metav1.NewPreconditionDeleteOptions(string(pod.UID))
	return o.client.Do(ctx, http.MethodDelete, rig.PodPath(pod.Namespace, pod.Name), options, nil)
}
