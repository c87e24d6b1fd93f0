// Package notify tells people what happens, without ever holding up the caller.
package notify

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	queueLength     = 32
	deliveryTimeout = 30 * time.Second
)

// Notice is one thing that happened.
type Notice struct {
	Type    string // upsmon's NOTIFYTYPE, such as ONBATT
	UPS     string
	Node    string
	Message string
}

// Listener delivers notices. Notify is called for one notice at a time, in
// order, and must return when its context ends.
type Listener interface {
	Notify(ctx context.Context, notice Notice) error
}

// Notifier hands notices to listeners, each at its own pace.
type Notifier struct {
	log     *zap.Logger
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu     sync.Mutex
	queues []chan Notice // nil once closed
}

// New starts one worker for each listener. Close ends them.
func New(log *zap.Logger, listeners ...Listener) *Notifier {
	ctx, cancel := context.WithCancel(context.Background())
	n := &Notifier{log: log, cancel: cancel}
	for _, listener := range listeners {
		queue := make(chan Notice, queueLength)
		n.queues = append(n.queues, queue)
		n.workers.Go(func() { n.deliver(ctx, listener, queue) })
	}
	return n
}

// Send never blocks. A listener that is too far behind loses its oldest notice,
// since the newest says how things stand.
func (n *Notifier) Send(notice Notice) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, queue := range n.queues {
		if len(queue) == cap(queue) {
			select {
			case dropped := <-queue:
				n.log.Warn("dropped a notice, because its listener is too slow", zap.String("type", dropped.Type))
			default:
			}
		}
		queue <- notice
	}
}

// Close delivers what is queued until ctx ends, and then abandons the rest.
func (n *Notifier) Close(ctx context.Context) {
	defer n.cancel()
	n.mu.Lock()
	for _, queue := range n.queues {
		close(queue)
	}
	n.queues = nil
	n.mu.Unlock()

	done := make(chan struct{})
	go func() {
		n.workers.Wait()
		close(done)
	}()
	select {
	case <-done:
	case <-ctx.Done():
	}
}

func (n *Notifier) deliver(ctx context.Context, listener Listener, queue <-chan Notice) {
	for notice := range queue {
		if ctx.Err() != nil {
			return
		}
		attempt, cancel := context.WithTimeout(ctx, deliveryTimeout)
		if err := listener.Notify(attempt, notice); err != nil {
			n.log.Warn("a notice was not delivered", zap.String("type", notice.Type), zap.Error(err))
		}
		cancel()
	}
}
