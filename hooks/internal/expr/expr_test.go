package expr

import (
	"strings"
	"testing"

	"github.com/lastcall-project/lastcall/pkg/hook"
)

func TestConditionOnObject(t *testing.T) {
	object := hook.Object{"status": map[string]any{"state": "paused", "ready": int64(2)}, "many": make([]any, 200)}
	for source, want := range map[string]string{
		`object.status.state == "paused"`:         "",
		`object.status.ready > 1.5`:               "",
		`object.?spec.?size.orValue(0) == 0`:      "",
		"object.status.state ==\n  \"running\"\n": `object.status.state == "running"`,
		`object.spec.size == 0`:                   "no such key: spec",
		`object.status.state`:                     "gives string, not true or false",

		`object.many.all(a, object.many.all(b, object.many.all(c, a == c)))`: "cost limit exceeded",
	} {
		condition, err := OnObject("until", source)
		if err != nil {
			t.Fatal(err)
		}
		if got := condition.Unmet(t.Context(), object); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", source, got, want)
		}
	}
}

func TestConditionOnResult(t *testing.T) {
	condition, err := OnResult("expect", `code == 0 && json.up == 3`)
	if err != nil {
		t.Fatal(err)
	}
	if got, _ := condition.UnmetBy(t.Context(), hook.Result{Output: `{"up": 3}`}); got != "" {
		t.Errorf("unmet: %s", got)
	}
	if got, decided := condition.UnmetBy(t.Context(), hook.Result{Output: "<html>"}); decided || !strings.Contains(got, "not JSON") {
		t.Errorf("got %q for HTML", got)
	}
}

func TestBadConditionsNameTheirKey(t *testing.T) {
	for source, want := range map[string]string{
		`status.ready`:      "until: undeclared reference to 'status'",
		`object.ready = 1`:  "until: Syntax error",
		`size(object) + 1`:  "until: gives int",
		`output.size() > 0`: "until: undeclared reference to 'output'",

		strings.Repeat("object.a == 1 || ", 300) + "true": "until: is longer than 4096 bytes",
	} {
		if _, err := OnObject("until", source); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", source, err, want)
		}
	}
}
