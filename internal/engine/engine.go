// Package engine carries out what hooks ask for, and takes it back.
package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/semaphore"

	"github.com/lastcall-project/lastcall/internal/essential"
	"github.com/lastcall-project/lastcall/internal/journal"
	"github.com/lastcall-project/lastcall/internal/kube"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

const (
	// parallelWrites keeps a large run inside the API server's fair share.
	parallelWrites = 32
	// writeLimit outlasts the slowest webhook, and ends a request that was lost.
	writeLimit = 35 * time.Second
	// askEvery is how long a hook waits when nothing that it read changes.
	askEvery = time.Second
	// retryEvery paces errors and actions.
	retryEvery = 200 * time.Millisecond
	// hopelessFor is how long an error that needs a person is retried. An API
	// server that has just started refuses for a moment what it later allows.
	hopelessFor = 3 * time.Second
	// namedTargets is how many targets of one hook are named in logs and errors.
	namedTargets = 20
)

// Engine is what all runs share.
type Engine struct {
	Kube      *kube.Client
	Journal   *journal.Store
	Essential essential.Judge
	Log       *zap.Logger
	// Touched, if set, is told of each object that a hook changes or deletes. It
	// must not block.
	Touched func(Touch)
	// Crowd, if set, counts the nodes that go for the same targets. It must not block.
	Crowd func() int
}

// Touch is one object that a run has stopped.
type Touch struct {
	Ref hook.Ref
	// By is the hook's name.
	By    string
	Cause hook.Cause
}

// Tell passes a touch on, if anybody listens.
func (e Engine) Tell(t Touch) {
	if e.Touched != nil {
		e.Touched(t)
	}
}

// Session is the engine's memory of one stretch of work: all the stopping in a
// run, or one restore. It watches the cluster until it is closed.
type Session struct {
	Engine
	view   *kube.View
	writes *semaphore.Weighted
	blind  atomic.Bool

	mu       sync.Mutex
	memories map[string]*memory
	trials   map[string]*trial
	reported map[string]bool
}

// memory is what a session keeps about one target of one hook between passes.
type memory struct {
	reader reader
	memo   string
	// written is the last Set that was seen in place, and redone how often it
	// has had to be written again.
	written string
	redone  int
	halting bool
	// claim is used in the memory of the hook as a whole.
	claim sync.Once
}

// Open starts a session.
func (e Engine) Open() *Session {
	return &Session{
		Engine: e, view: e.Kube.Open(), writes: semaphore.NewWeighted(parallelWrites),
		memories: map[string]*memory{}, trials: map[string]*trial{}, reported: map[string]bool{},
	}
}

// Close ends the session's watches.
func (s *Session) Close() { s.view.Close() }

// Blind says that a restore has been refused a look at some place for records.
func (s *Session) Blind() bool { return s.blind.Load() }

// View is the session's view of the cluster.
func (s *Session) View() *kube.View { return s.view }

func (s *Session) memory(key string, needs []hook.Need) *memory {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.memories[key] == nil {
		s.memories[key] = &memory{reader: s.newReader(needs)}
	}
	return s.memories[key]
}

// firstTime says whether this is the session's first sight of a key.
func (s *Session) firstTime(key string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	seen := s.reported[key]
	s.reported[key] = true
	return !seen
}

// reader is the hook.Reader of one goroutine.
type reader struct {
	*kube.Reader
	judge essential.Judge
	wide  *kube.Reader
}

func (s *Session) newReader(needs []hook.Need) reader {
	return reader{Reader: s.view.Reader(needs), judge: s.Essential, wide: s.view.Reader(essential.Needs())}
}

func (r reader) Essential(ctx context.Context, object hook.Object) (string, error) {
	return r.judge.Why(ctx, r.wide, object)
}

// patience tells an error that is worth retrying from one that is not.
type patience struct{ since time.Time }

func (p *patience) exhausted(err error) bool {
	if final := new(refusal); errors.As(err, &final) {
		return true
	}
	if !kube.Hopeless(err) && !errors.Is(err, errBug) {
		p.since = time.Time{}
		return false
	}
	if p.since.IsZero() {
		p.since = time.Now()
	}
	return time.Since(p.since) >= hopelessFor
}

var errBug = errors.New("the hook has a bug")

// contain keeps a hook's panic from taking the host call down with it.
func contain[T any](call func() (T, error)) (result T, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errBug, cause)
		}
	}()
	return call()
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-ctx.Done():
	}
	return ctx.Err()
}

// summarise joins the failures of a hook's targets into one line.
func summarise(failures []string) string {
	failures = slices.DeleteFunc(slices.Clone(failures), func(f string) bool { return f == "" })
	if more := len(failures) - namedTargets; more > 0 {
		failures = append(failures[:namedTargets], fmt.Sprintf("and %d more", more))
	}
	return strings.Join(failures, "; ")
}
