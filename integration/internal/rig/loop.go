package rig

import (
	"context"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
)

// Loop is the control loop of a stand-in.
type Loop struct {
	wake    chan struct{}
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu  sync.Mutex
	err error
}

// Source is a set of objects whose changes wake a Loop.
type Source struct {
	Resource      dynamic.ResourceInterface
	FieldSelector string
}

// StartLoop calls reconcile now, after each change, and again after a failure.
// An idle loop makes no requests, so that many can share an API server.
func StartLoop(reconcile func(context.Context) error, sources ...Source) *Loop {
	ctx, cancel := context.WithCancel(context.Background())
	l := &Loop{wake: make(chan struct{}, 1), cancel: cancel}
	for _, source := range sources {
		l.running.Go(func() { l.watch(ctx, source) })
	}
	l.running.Go(func() {
		for ctx.Err() == nil {
			err := reconcile(ctx)
			l.mu.Lock()
			l.err = err
			l.mu.Unlock()
			if err != nil {
				l.WakeAfter(200 * time.Millisecond)
			}
			select {
			case <-ctx.Done():
			case <-l.wake:
				time.Sleep(30 * time.Millisecond) // Changes come in bursts.
			}
		}
	})
	return l
}

func (l *Loop) watch(ctx context.Context, source Source) {
	for ctx.Err() == nil {
		options := metav1.ListOptions{FieldSelector: source.FieldSelector, ResourceVersion: "0"}
		if watcher, err := source.Resource.Watch(ctx, options); err == nil {
			l.Wake()
			for range watcher.ResultChan() {
				l.Wake()
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// Wake asks for one more call. A nil Loop ignores it.
func (l *Loop) Wake() {
	if l == nil {
		return
	}
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// WakeAfter asks for one more call after a delay.
func (l *Loop) WakeAfter(delay time.Duration) { time.AfterFunc(delay, l.Wake) }

// Err returns the result of the latest call.
func (l *Loop) Err() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.err
}

// Stop returns when the loop has ended. A nil Loop has.
func (l *Loop) Stop() {
	if l != nil {
		l.cancel()
		l.running.Wait()
	}
}
