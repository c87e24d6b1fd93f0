// Package memo keeps a hook's state between calls in hook.Target.Memo.
package memo

import (
	"encoding/json"
	"time"

	"github.com/lastcall-project/lastcall/pkg/hook"
)

// Keep calls next with the state in the target's memo, and stores the state
// that it leaves in the step that it returns.
func Keep[State any](t hook.Target, next func(*State) (hook.Step, error)) (hook.Step, error) {
	var state State
	if t.Memo != "" {
		if err := json.Unmarshal([]byte(t.Memo), &state); err != nil {
			return hook.Step{}, err
		}
	}
	step, err := next(&state)
	if err != nil {
		return hook.Step{}, err
	}
	encoded, err := json.Marshal(state)
	step.Memo = string(encoded)
	return step, err
}

// Pause is a stretch of hook.Target.Elapsed in which nothing is tried.
type Pause struct{ From, Until time.Duration }

// PauseFor begins a pause now.
func PauseFor(t hook.Target, length time.Duration) Pause {
	return Pause{From: t.Elapsed, Until: t.Elapsed + length}
}

// Lasts says whether the pause is still on. Elapsed starts again with each
// pass, so a time before the pause's beginning ends it too.
func (p Pause) Lasts(t hook.Target) bool { return p.From <= t.Elapsed && t.Elapsed < p.Until }
