// Package instance stands in for CloudNativePG's instance manager, the first
// process of a database pod. It runs a real PostgreSQL, and keeps the real
// manager's awkward habits: a smart shutdown that waits for idle clients, an
// exit when the server stops by other hands, and a deaf spell after a fence.
package instance

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

// deafAfterFence is how long changes to the Cluster go unseen once a fence is lifted.
const deafAfterFence = 25 * time.Second

// Instance is one member of a Cluster.
type Instance struct {
	Namespace, Cluster, Name string

	seen   operator.Cluster
	server *server // nil while fenced
}

// Run runs PostgreSQL until ctx ends, and then stops it.
func (i *Instance) Run(ctx context.Context, client *rig.Client) error {
	var latest atomic.Pointer[operator.Cluster]
	loop := rig.StartLoop(func(ctx context.Context) error {
		var cluster operator.Cluster
		if err := client.Get(ctx, operator.ClusterPath(i.Namespace, i.Cluster), &cluster); err != nil {
			return err
		}
		latest.Store(&cluster)
		return nil
	}, rig.Source{Resource: client.Dynamic.Resource(operator.Clusters).Namespace(i.Namespace), FieldSelector: "metadata.name=" + i.Cluster})
	defer loop.Stop()

	probes := &http.Server{Addr: fmt.Sprintf(":%d", statusPort), Handler: probes(&latest, i.Name), ReadHeaderTimeout: time.Minute}
	failed := make(chan error, 1)
	go func() { failed <- probes.ListenAndServe() }()

	var deafUntil time.Time
	for {
		select {
		case <-ctx.Done():
			return i.terminate()
		case err := <-failed:
			return errors.Join(err, i.terminate())
		case <-i.server.exited():
			return errors.New("PostgreSQL has stopped")
		case <-time.After(50 * time.Millisecond):
		}
		cluster := latest.Load()
		if cluster == nil || time.Now().Before(deafUntil) {
			continue
		}
		if i.seen.Fences(i.Name) && !cluster.Fences(i.Name) {
			deafUntil = time.Now().Add(deafAfterFence)
		}
		i.seen = *cluster
		if err := i.follow(ctx); err != nil && ctx.Err() == nil {
			log.Print(err)
			time.Sleep(time.Second)
		}
	}
}

// follow takes one step towards what the Cluster asks of this instance.
func (i *Instance) follow(ctx context.Context) (err error) {
	primary := i.seen.Status.CurrentPrimary == i.Name
	demoted := !primary && !isStandby()
	switch {
	case i.server != nil && (i.seen.Fences(i.Name) || demoted):
		checkpoint()
		i.server.stop(syscall.SIGINT, nil)
		i.server = nil
	case i.server == nil && !i.seen.Fences(i.Name):
		if demoted {
			err = clone(ctx, i.Cluster+"-rw", i.Name)
		} else {
			err = initialise(ctx)
		}
		if err == nil {
			i.server, err = start()
		}
	case i.server != nil && primary && isStandby():
		err = promote(ctx)
	}
	return err
}

func (i *Instance) terminate() error {
	if i.server == nil {
		return nil
	}
	checkpoint()
	smart := i.seen.Spec.SmartShutdownTimeout
	if smart <= 0 || smart >= i.seen.Spec.StopDelay || !i.server.stop(syscall.SIGTERM, time.After(time.Duration(smart)*time.Second)) {
		i.server.stop(syscall.SIGINT, nil)
	}
	return i.server.err
}

func probes(cluster *atomic.Pointer[operator.Cluster], name string) http.Handler {
	ready := func(w http.ResponseWriter, r *http.Request) {
		if _, err := query(r.Context(), "SELECT 1"); err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
		}
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/readyz", ready)
	mux.HandleFunc("/startupz", func(w http.ResponseWriter, r *http.Request) {
		if c := cluster.Load(); c == nil || !c.Fences(name) {
			ready(w, r)
		}
	})
	return mux
}
