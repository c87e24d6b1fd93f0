package peers

import (
	"context"
	"encoding/json"
	"time"

	"go.uber.org/zap"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lastcall-project/lastcall/internal/kube"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

const writeLimit = 5 * time.Second

// Publish replaces this node's status. It never waits.
func (g *Group) Publish(status Status) {
	status.Version = formatVersion
	g.mu.Lock()
	defer g.mu.Unlock()
	if status != g.self {
		g.self = status
		nudge(g.toPublish)
		g.refocus()
	}
}

func (g *Group) keepPublishing(ctx context.Context) {
	var complained bool
	timer := time.NewTimer(idleRenewal)
	defer timer.Stop()
	for failures := 0; ; {
		select {
		case <-ctx.Done():
			return
		case <-g.toPublish:
		case <-timer.C:
		}
		status := g.Self()
		err := g.write(ctx, status)
		pause := idleRenewal
		if failures++; err == nil {
			failures = 0
		} else {
			pause = min(time.Duration(failures)*busyRenewal, idleRenewal)
		}
		if status.busy() {
			pause = busyRenewal
		}
		timer.Reset(pause)
		// One failure is usual while an API server starts.
		if failures > 1 && !complained && ctx.Err() == nil {
			g.log.Warn("cannot write this node's Lease, so other nodes will not wait for it; check the API server, the kubeconfig and kubernetes.namespace", zap.Error(err))
		}
		complained = failures > 1
	}
}

// Flush writes the status now.
func (g *Group) Flush(ctx context.Context) error { return g.write(ctx, g.Self()) }

func (g *Group) write(ctx context.Context, status Status) error {
	ctx, cancel := context.WithTimeout(ctx, writeLimit)
	defer cancel()
	text, err := json.Marshal(status)
	if err != nil {
		return err
	}
	life, busy := 3*idleRenewal, "false"
	if status.busy() {
		life, busy = deadAfter, "true"
	}
	ref := g.leaseRef(status.LeaseName())
	lease := leaseObject(ref, status.Node)
	metadata := lease.Child("metadata")
	metadata["labels"], metadata["annotations"] = map[string]any{busyLabel: busy}, map[string]any{statusKey: string(text)}
	lease.Child("spec")["leaseDurationSeconds"] = int64(life.Seconds())

	_, err = g.kube.Patch(ctx, kube.Patch{Ref: ref, Body: lease})
	if apierrors.IsNotFound(err) {
		_, err = g.kube.Create(ctx, lease)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if err != nil {
		g.answering = time.Time{}
	} else if g.answering.IsZero() {
		g.answering = time.Now()
	}
	g.written = time.Now()
	return err
}

func (g *Group) leaseRef(name string) hook.Ref {
	return hook.Ref{Type: kube.Lease, Namespace: g.namespace, Name: name}
}

func leaseObject(ref hook.Ref, holder string) hook.Object {
	return hook.Object{
		"apiVersion": ref.Type.APIVersion, "kind": ref.Type.Kind,
		"metadata": map[string]any{"namespace": ref.Namespace, "name": ref.Name},
		// Peers never read this time. It only makes each write a change.
		"spec": map[string]any{"holderIdentity": holder, "renewTime": time.Now().UTC().Format(metav1.RFC3339Micro)},
	}
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
