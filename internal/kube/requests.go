package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lastcall-project/lastcall/pkg/hook"
)

// Get reads one object from the server. It returns nil if there is none.
func (c *Client) Get(ctx context.Context, ref hook.Ref) (hook.Object, error) {
	resource, err := c.resource(ctx, ref.Type, ref.Namespace)
	if err != nil {
		return nil, err
	}
	object, err := resource.Get(ctx, ref.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return unwrap(object, err)
}

// List reads the matching objects from the server.
func (c *Client) List(ctx context.Context, q hook.Query) ([]hook.Object, error) {
	objects, _, err := c.list(ctx, q.Type, q.Namespace, metav1.ListOptions{LabelSelector: q.Selector})
	return objects, err
}

func (c *Client) list(ctx context.Context, t hook.Type, namespace string, options metav1.ListOptions) (objects []hook.Object, version string, err error) {
	resource, err := c.resource(ctx, t, namespace)
	if err != nil {
		return nil, "", err
	}
	list, err := resource.List(ctx, options)
	if apierrors.IsNotFound(err) {
		return nil, "", fmt.Errorf("%w: %s in %s", hook.ErrNoSuchType, t.Kind, t.APIVersion)
	}
	if err != nil {
		return nil, "", err
	}
	for _, item := range list.Items {
		objects = append(objects, item.Object)
	}
	return objects, list.GetResourceVersion(), nil
}

// Create makes an object.
func (c *Client) Create(ctx context.Context, object hook.Object) (hook.Object, error) {
	ref := object.Ref()
	resource, err := c.resource(ctx, ref.Type, ref.Namespace)
	if err != nil {
		return nil, err
	}
	return unwrap(resource.Create(ctx, &unstructured.Unstructured{Object: object}, metav1.CreateOptions{FieldManager: Manager}))
}

// Patch is a merge patch.
type Patch struct {
	Ref hook.Ref
	// ResourceVersion, if set, makes the patch fail with a conflict unless the
	// object is still at that version.
	ResourceVersion string
	Body            map[string]any
	Status          bool
	DryRun          bool
}

// Patch applies a patch. A field that the server does not know is an error.
func (c *Client) Patch(ctx context.Context, p Patch) (hook.Object, error) {
	resource, err := c.resource(ctx, p.Ref.Type, p.Ref.Namespace)
	if err != nil {
		return nil, err
	}
	body := maps.Clone(p.Body)
	if p.ResourceVersion != "" {
		metadata := map[string]any{"resourceVersion": p.ResourceVersion}
		maps.Copy(metadata, hook.Object(body).Child("metadata"))
		body["metadata"] = metadata
	}
	data, err := json.Marshal(body)
	if err != nil {
		return nil, err
	}
	options := metav1.PatchOptions{FieldManager: Manager, FieldValidation: metav1.FieldValidationStrict}
	if p.DryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	var subresources []string
	if p.Status {
		subresources = []string{"status"}
	}
	object, err := resource.Patch(ctx, p.Ref.Name, types.MergePatchType, data, options, subresources...)
	if apierrors.IsInternalError(err) && strings.Contains(err.Error(), "failed calling webhook") {
		err = fmt.Errorf("%w: %w", hook.ErrWebhookDown, err)
	}
	return unwrap(object, err)
}

// Delete deletes the object with ref's UID, with the object's own grace period.
func (c *Client) Delete(ctx context.Context, ref hook.Ref) error {
	if ref.UID == "" {
		return fmt.Errorf("refusing to delete %s without its UID: the name may have been reused", ref)
	}
	resource, err := c.resource(ctx, ref.Type, ref.Namespace)
	if err != nil {
		return err
	}
	return ignoreGone(resource.Delete(ctx, ref.Name, metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(ref.UID)}))
}

// Evict asks for the eviction of the pod with ref's UID. It does not wait out a
// disruption budget's refusal.
func (c *Client) Evict(ctx context.Context, pod hook.Ref) error {
	conn, err := c.connect()
	if err != nil {
		return err
	}
	body, err := json.Marshal(map[string]any{
		"apiVersion":    "policy/v1",
		"kind":          "Eviction",
		"metadata":      map[string]any{"namespace": pod.Namespace, "name": pod.Name},
		"deleteOptions": metav1.DeleteOptions{Preconditions: metav1.NewUIDPreconditions(pod.UID)},
	})
	if err != nil {
		return err
	}
	return ignoreGone(conn.rest.Post().AbsPath("/api/v1/namespaces", pod.Namespace, "pods", pod.Name, "eviction").
		SetHeader("Content-Type", "application/json").Body(body).MaxRetries(0).Do(ctx).Error())
}

// ignoreGone drops the errors that say that the UID is no longer there.
func ignoreGone(err error) error {
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) && strings.Contains(err.Error(), "UID") {
		return nil
	}
	return err
}

func unwrap(object *unstructured.Unstructured, err error) (hook.Object, error) {
	if err != nil {
		return nil, err
	}
	return object.Object, nil
}
