package command

import (
	"fmt"
	"testing"

	"github.com/lastcall-project/lastcall/hooks/internal/hooktest"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

func TestTheProgramLearnsOfTheRun(t *testing.T) {
	b := hooktest.New(t, Kind, `{env: {TOKEN: secret}, do: {command: [echo, "a b", "c\n"]}}`).Leave("a", "b").Targets("host")
	step := b.Next(hook.Stop, "do", `run echo "a b" "c\n"`)
	want := "map[LASTCALL_CAUSE:power LASTCALL_LEAVING:a b LASTCALL_NODE:a LASTCALL_SCOPE:node TOKEN:secret]"
	if got := fmt.Sprint(step.Do[0].(hook.Command).Env); got != want || step.OwesUndo {
		t.Errorf("got %s and owes an undo: %t; want %s and none", got, step.OwesUndo, want)
	}
}

func TestBadSections(t *testing.T) {
	hooktest.Rejects(t, Kind, map[string]string{
		"do: {command: []}":                   "do.command:",
		"do: {command: [x], timeout: -1s}":    "do.timeout:",
		"{env: {A=b: c}, do: {command: [x]}}": "env:",
	})
}
