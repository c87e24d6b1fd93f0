package kube

import (
	"context"

	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/json"

	"github.com/lastcall-project/lastcall/pkg/hook"
)

// FollowPods lists a node's pods and then passes on each change, until ctx ends
// or the watch cannot be resumed. Unlike a View it keeps nothing, and it shows a
// deleted pod's last state.
func (c *Client) FollowPods(ctx context.Context, node string, listed func([]hook.Object), changed func(pod hook.Object, gone bool)) error {
	pods, version, err := c.list(ctx, podsOn(node))
	if err != nil {
		return err
	}
	listed(pods)
	return c.watch(ctx, podsOn(node), version, changed)
}

// watch passes on each change after version, until ctx ends or only a new list will do.
func (c *Client) watch(ctx context.Context, from source, version string, changed func(object hook.Object, gone bool)) error {
	for resumable := true; resumable; {
		request, err := c.collection(ctx, from)
		if err != nil {
			return err
		}
		stream, err := request.Param("watch", "true").Param("allowWatchBookmarks", "true").Param("resourceVersion", version).Stream(ctx)
		if err != nil {
			return err
		}
		// A watch that ends without even a bookmark is broken, not timed out.
		resumable = false
		for events := json.NewDecoderCaseSensitivePreserveInts(stream); ; {
			var event struct {
				Type   watch.EventType `json:"type"`
				Object map[string]any  `json:"object"`
			}
			if events.Decode(&event) != nil {
				break
			}
			if resumable = event.Type != watch.Error; !resumable {
				break
			}
			if version = Version(event.Object); event.Type != watch.Bookmark {
				changed(event.Object, event.Type == watch.Deleted)
			}
		}
		_ = stream.Close()
	}
	return ctx.Err()
}
