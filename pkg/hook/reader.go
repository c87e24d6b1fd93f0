package hook

import (
	"context"
	"errors"
)

// Reader reads the cluster through watches, so a repeated read is free. The
// objects are shared: never change one.
type Reader interface {
	// Get returns nil if there is no such object, or if Ref has a UID and the
	// object has another.
	Get(ctx context.Context, ref Ref) (Object, error)
	// List returns the matching objects by namespace and name.
	List(ctx context.Context, q Query) ([]Object, error)
	// Essential says why a pod, or a workload with a pod template, must outlive
	// its users (an operator, a webhook's backend, DNS, storage, upsd), or "".
	Essential(ctx context.Context, o Object) (string, error)
}

// Query selects objects of one type.
type Query struct {
	Type Type
	// Namespace is empty for all namespaces that the hook's Needs allow.
	Namespace string
	// Selector is a label selector in kubectl's spelling.
	Selector string
}

// ErrNoSuchType is wrapped by a read of a type that the cluster does not serve.
// When Targets returns it, the hook has nothing to do.
var ErrNoSuchType = errors.New("the cluster has no such kind")

// ErrWebhookDown is wrapped by Target.Refused when an admission webhook could
// not be reached, which usually means that its operator is not running.
var ErrWebhookDown = errors.New("an admission webhook does not answer")
