package kube

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/lastcall-project/lastcall/pkg/hook"
)

// FollowPods lists a node's pods and then passes on each change, until ctx ends
// or the watch cannot be resumed. Unlike a View it keeps nothing, and it shows a
// deleted pod's last state.
func (c *Client) FollowPods(ctx context.Context, node string, listed func([]hook.Object), changed func(pod hook.Object, gone bool)) error {
	options := metav1.ListOptions{FieldSelector: podsOn(node).fields}
	pods, version, err := c.list(ctx, Pod, "", options)
	if err != nil {
		return err
	}
	listed(pods)
	resource, err := c.resource(ctx, Pod, "")
	if err != nil {
		return err
	}
	options.ResourceVersion, options.AllowWatchBookmarks = version, true
	for resumable := true; resumable; {
		stream, err := resource.Watch(ctx, options)
		if err != nil {
			return err
		}
		// A watch that ends without even a bookmark is broken, not timed out.
		resumable = false
		for event := range stream.ResultChan() {
			pod, ok := event.Object.(*unstructured.Unstructured)
			if resumable = ok && event.Type != watch.Error; !resumable {
				break
			}
			if options.ResourceVersion = pod.GetResourceVersion(); event.Type != watch.Bookmark {
				changed(pod.Object, event.Type == watch.Deleted)
			}
		}
		stream.Stop()
	}
	return ctx.Err()
}
