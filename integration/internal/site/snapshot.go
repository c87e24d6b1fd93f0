package site

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

// Snapshot describes the site's Node, Clusters and Poolers: the spec, labels and
// annotations of each, and whether lastcall owns any of its fields.
type Snapshot map[string]string

// Snapshot reads one.
func (s *Site) Snapshot(ctx context.Context) (Snapshot, error) {
	snapshot := Snapshot{}
	for _, path := range []string{
		"/api/v1/nodes?fieldSelector=metadata.name=" + s.Name, operator.ClusterPath(s.Name, ""), operator.PoolerPath(s.Name, ""),
	} {
		var list unstructured.UnstructuredList
		if err := s.API.Get(ctx, path, &list); err != nil {
			return nil, err
		}
		for _, object := range list.Items {
			var description struct {
				Spec            any
				Labels          map[string]string `json:",omitempty"`
				Annotations     map[string]string `json:",omitempty"`
				OwnedByLastcall bool              `json:",omitempty"`
			}
			description.Spec, description.Labels, description.Annotations = object.Object["spec"], object.GetLabels(), object.GetAnnotations()
			for _, entry := range object.GetManagedFields() {
				description.OwnedByLastcall = description.OwnedByLastcall || entry.Manager == "lastcall"
			}
			text, err := json.Marshal(description)
			if err != nil {
				return nil, err
			}
			snapshot[object.GetKind()+"/"+object.GetName()] = string(text)
		}
	}
	return snapshot, nil
}

// Matches returns nil if the site is as it was when the snapshot was taken.
func (s *Site) Matches(ctx context.Context, before Snapshot) error {
	now, err := s.Snapshot(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if now[name] != before[name] {
			err = errors.Join(err, fmt.Errorf("%s\n  was %s\n   is %s", name, before[name], now[name]))
		}
	}
	return err
}
