package wait

import (
	"errors"
	"testing"

	"github.com/lastcall-project/lastcall/hooks/internal/hooktest"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

func TestObjectsMustExistAndAllHold(t *testing.T) {
	const section = "targets: {kind: Pod}\nuntil: object.status.conditions[0].status == 'True'\n"
	hooktest.New(t, Kind, section+"atLeast: 0").Targets("Pod").Next(hook.Stop, "done", "")

	b := hooktest.New(t, Kind, section).Targets("Pod")
	b.Next(hook.Stop, "wait", "found 0")
	b.Put(hooktest.Pod{Name: "a"}.String(), hooktest.Pod{Name: "b", Unready: true}.String())
	b.Next(hook.Fallback, "wait", "ns/b")
	b.Put(hooktest.Pod{Name: "b"}.String())
	b.Next(hook.Stop, "done", "all 2")
}

func TestAProbeIsPacedAndKeepsTheCause(t *testing.T) {
	b := hooktest.New(t, Kind, "tcp: nas.test:2049").Targets("nas.test:2049")
	if dial := b.Next(hook.Stop, "do", "").Do[0].(hook.Dial); dial.Timeout == 0 {
		t.Error("one attempt may take all the time")
	}
	b.Next(hook.Stop, "wait", "refused", hook.Result{Err: errors.New("refused")})
	b.Next(hook.Stop, "wait", "refused")
	b.Later()
	b.Next(hook.Stop, "do", "refused")
	b.Next(hook.Stop, "done", "", hook.Result{})
	b.Next(hook.Stop, "done", "")
}

func TestBadSections(t *testing.T) {
	hooktest.Rejects(t, Kind, map[string]string{
		"{}":                                    "until: the hook waits for 0 things",
		"{tcp: 'a:1', until: 'true'}":           "until: the hook waits for 2 things",
		"tcp: nas.test":                         "tcp:",
		"tcp: nas.test:99999":                   "tcp:",
		"until: 'true'":                         "targets.kind: is missing",
		"{targets: {kind: Pod}, until: ' '}":    "until: is blank",
		"{tcp: 'a:1', targets: {names: [nas]}}": "targets: has no effect",
		"exec: {command: [x]}":                  "targets: picks nothing",
	})
}
