package sequence

import (
	"time"

	"github.com/lastcall-project/lastcall/internal/power"
)

// Policy is all that the configuration says about the sequence.
type Policy struct {
	Power power.Policy
	Plan  Plan
	// Deadline is the time from the halt trigger to the host call.
	Deadline time.Duration
	// Reserve is the time that the host needs after the call.
	Reserve time.Duration
	// Reboot ends a power run in a reboot instead of a power-off.
	Reboot bool
}

// Phase is where a node is in its life.
type Phase string

// The phases.
const (
	Watching  Phase = "watching"
	Preparing Phase = "preparing"
	Holding   Phase = "holding"
	Draining  Phase = "draining"
	Halting   Phase = "halting"
	Restoring Phase = "restoring"
)

// Goal is what a run is for.
type Goal string

// The goals. All but Power are planned: a person asked for them.
const (
	Power Goal = "power"
	// Hold runs the prepare hooks and keeps them so until Release.
	Hold Goal = "prepare"
	// Drill runs the prepare hooks and undoes them.
	Drill Goal = "drill"
	// FullDrill goes on to just before the commit.
	FullDrill Goal = "full-drill"
	Reboot    Goal = "reboot"
	PowerOff  Goal = "poweroff"
)

// Status is how far a task has come. It is empty until the task starts.
type Status string

// The statuses.
const (
	Running     Status = "running"
	FallingBack Status = "fallback"
	Done        Status = "done"
	Failed      Status = "failed"
	Skipped     Status = "skipped"
)

func (s Status) active() bool { return s == Running || s == FallingBack }
func (s Status) ended() bool  { return s != "" && !s.active() }

// Progress is the state of one task.
type Progress struct {
	Status Status `json:"status"`
	ID     int    `json:"id,omitempty"`
	// Since is when the task started, or ended if it has.
	Since time.Duration `json:"since,omitempty"`
}

// HaltClock runs from the halt trigger to the host call.
type HaltClock struct {
	Start  time.Duration `json:"start"`
	Length time.Duration `json:"length"`
	// Stage is the first stage that shares the clock.
	Stage int `json:"stage,omitempty"`
	// Cut says that a coming power cut has been allowed for.
	Cut bool `json:"cut,omitempty"`
	// The clock stands still while mains is back.
	Paused   bool          `json:"paused,omitempty"`
	PausedAt time.Duration `json:"pausedAt,omitempty"`
}

// Run is the state of the run that a node is in.
type Run struct {
	Goal Goal   `json:"goal"`
	Why  string `json:"why,omitempty"`
	// Failure is why a planned run was given up.
	Failure string    `json:"failure,omitempty"`
	Clock   HaltClock `json:"clock,omitzero"`
	// Committed says that returning mains no longer stops the halt.
	Committed bool `json:"committed,omitempty"`
	// Accepted says that the host has taken the call.
	Accepted bool `json:"accepted,omitempty"`
	Refusals int  `json:"refusals,omitempty"`
	// Booted says that the host has been down in this run.
	Booted bool `json:"booted,omitempty"`
	// Dormant says that the node keeps what is stopped, but stops nothing more
	// until a trigger fires again.
	Dormant bool `json:"dormant,omitempty"`
}

// State is all that a node remembers. Times are since boot.
type State struct {
	BootID string      `json:"bootID"`
	Phase  Phase       `json:"phase"`
	Power  power.State `json:"power"`
	Run    Run         `json:"run,omitzero"`
	// Manual says that a person's "prepare" stands, whatever other runs come and go.
	Manual bool `json:"manual,omitempty"`
	// Tasks is keyed by Task.String.
	Tasks map[string]Progress `json:"tasks,omitempty"`

	lastID  int
	started time.Duration
	// mayBeCordoned is set when a cordon of ours may stand with no halt under way.
	mayBeCordoned bool
	sweeps        []time.Duration
	waiting       string
}

// Deadline is when the host call is due, if the halt clock is running.
func (s State) Deadline() (time.Duration, bool) {
	clock := s.Run.Clock
	return clock.Start + clock.Length, clock.Length > 0 && !clock.Paused
}

// Event is something that has happened. Advance takes nil for the passing of time.
type Event interface{ isEvent() }

// Started is the first event of a process, and of each boot.
type Started struct{ BootID string }

// Heard is a reading of the UPS at that index of the policy.
type Heard struct {
	Supply  int
	Reading power.Reading
}

// Finished is the end of a task. Failure is empty if it went well.
type Finished struct {
	ID      int
	Failure string
}

// Asked is a person's request for a run. See Refusal.
type Asked struct{ Goal Goal }

// Aborted gives up a planned run that is not yet committed.
type Aborted struct{ Why string }

// Released is a person's request to put everything back now.
type Released struct{}

// PeerCommitted says that a node on the same UPS has committed its halt.
type PeerCommitted struct{}

// Orphaned says that the cluster may hold changes whose holder is gone.
type Orphaned struct{}

func (Started) isEvent()       {}
func (Heard) isEvent()         {}
func (Finished) isEvent()      {}
func (Asked) isEvent()         {}
func (Aborted) isEvent()       {}
func (Released) isEvent()      {}
func (PeerCommitted) isEvent() {}
func (Orphaned) isEvent()      {}

// Effect is something for the caller to carry out, in order.
type Effect interface{ isEffect() }

// Save asks for the state to be stored. It comes before all other effects.
type Save struct{}

// Start starts a task, which must end in a Finished event unless it is cancelled.
type Start struct {
	ID   int
	Task Task
	// Recheck marks a repeat of a hook that has already ended in this run.
	Recheck bool
	// Reboot is what CallHost asks for, instead of a power-off.
	Reboot bool
}

// FallBack tells a hook that its time is nearly up.
type FallBack struct{ ID int }

// Cancel ends a task.
type Cancel struct {
	ID       int
	TimedOut bool
}

// Skip reports a task that is not run.
type Skip struct {
	Task Task
	Why  string
}

// Began reports a new run, or a planned one that a power event has taken over.
type Began struct {
	Goal Goal
	Why  string
}

// Ended reports that all is put back. Failure is set if a planned run was given up.
type Ended struct{ Failure string }

// Entered reports a new phase.
type Entered struct {
	Phase Phase
	Why   string
}

// Note is a line of the run's story.
type Note struct{ Text string }

// Tell passes on what a UPS did.
type Tell struct{ power.Notice }

func (Save) isEffect()     {}
func (Start) isEffect()    {}
func (FallBack) isEffect() {}
func (Cancel) isEffect()   {}
func (Skip) isEffect()     {}
func (Began) isEffect()    {}
func (Ended) isEffect()    {}
func (Entered) isEffect()  {}
func (Note) isEffect()     {}
func (Tell) isEffect()     {}
