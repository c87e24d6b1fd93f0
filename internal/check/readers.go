package check

import (
	"context"
	"slices"

	"github.com/lastcall-project/lastcall/internal/essential"
	"github.com/lastcall-project/lastcall/internal/kube"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

const (
	// A sample has at most sampleList objects of one list, and sampleTotal in all.
	sampleList  = 30
	sampleTotal = 90
	// sampleTargets is how many targets of one hook the service tries.
	sampleTargets = 5
)

// reader is the cluster as a hook sees it in a check.
type reader interface {
	hook.Reader
	// partial says that objects were left out, so that what seems missing may not be.
	partial() bool
}

// wholeReader reads as a run does.
type wholeReader struct {
	*kube.Reader
	judge essential.Judge
	wide  *kube.Reader
}

func (r wholeReader) Essential(ctx context.Context, object hook.Object) (string, error) {
	return r.judge.Why(ctx, r.wide, object)
}

func (wholeReader) partial() bool { return false }

// sampleReader reads only the start of each list, so that the service's memory
// does not grow with the cluster.
type sampleReader struct {
	client *kube.Client
	needs  []hook.Need
	lists  map[hook.Query][]hook.Object
	held   int
	cut    bool
}

func (r *sampleReader) partial() bool { return r.cut }

// Essential spares nothing: telling a webhook's backend takes whole lists, and a
// dry run of one change too many does no harm.
func (r *sampleReader) Essential(context.Context, hook.Object) (string, error) { return "", nil }

func (r *sampleReader) Get(ctx context.Context, ref hook.Ref) (hook.Object, error) {
	return r.client.Find(ctx, ref)
}

func (r *sampleReader) List(ctx context.Context, q hook.Query) (found []hook.Object, err error) {
	namespaces := []string{q.Namespace}
	if q.Namespace == "" {
		namespaces = r.namespaces(q.Type)
	}
	for _, q.Namespace = range namespaces {
		objects, known := r.lists[q]
		switch {
		case known:
		case r.held >= sampleTotal:
			r.cut = true
		default:
			var more bool
			if objects, more, err = r.client.ListSome(ctx, q, sampleList); err != nil {
				return nil, err
			}
			r.lists[q], r.held, r.cut = objects, r.held+len(objects), r.cut || more
		}
		found = append(found, objects...)
	}
	return found, nil
}

// namespaces lists where the needs let a type be read; "" is everywhere.
func (r *sampleReader) namespaces(t hook.Type) []string {
	var allowed []string
	for _, need := range r.needs {
		if need.Type == t && need.Subresource == "" && slices.Contains(need.Verbs, "list") {
			if len(need.Namespaces) == 0 {
				return []string{""}
			}
			allowed = append(allowed, need.Namespaces...)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(allowed)))
}
