package hooks

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
)

func TestCommandIsUndoneAfterARebootUnlessItWasAlreadySo(t *testing.T) {
	s := newScenario(t)
	ours, theirs, trace := s.Service.Path("ours"), s.Service.Path("theirs"), s.Service.Path("trace")
	s.must(os.WriteFile(theirs, nil, 0o600))
	const flag = `name: %s
command:
  env: {FLAG: %q, TRACE: %q}
  check: {command: [sh, -c, 'test -e "$FLAG"']}
  do: {command: [sh, -c, 'touch "$FLAG"; echo "do $LASTCALL_CAUSE" >>"$TRACE"']}
  undo: {command: [sh, -c, 'rm "$FLAG"; echo undo >>"$TRACE"']}`
	s.watch(fmt.Sprintf(flag, "ours", ours, trace), fmt.Sprintf(flag, "theirs", theirs, trace))

	s.must(s.UPS.SetStatus("OB LB"))
	s.await("the host is called", func() error { return want("host calls", len(s.HostCalls()), 1, nil) })
	_, err := os.Stat(ours)
	s.must(err)

	s.must(s.PowerOff())
	s.must(s.UPS.SetStatus("OL"))
	s.must(s.Boot())
	s.must(s.StartKubernetes())
	s.reaches("watching")
	steps, err := os.ReadFile(trace)
	s.must(want("steps", string(steps), "do power\nundo\n", err))
	_, err = os.Stat(theirs)
	s.must(err)
}

func TestAHangingCommandGivesWayToItsFallback(t *testing.T) {
	s := newScenario(t)
	forced := s.Service.Path("forced")
	s.watch(fmt.Sprintf(`name: stuck
command:
  attempts: 1
  do: {command: [sleep, "600"], timeout: 1s}
  fallback: {command: [touch, %q]}`, forced))
	s.power("OB", "holding")
	_, err := os.Stat(forced)
	s.must(err)
}

func TestHTTPIsRetriedUndoneAndKeepsItsSecrets(t *testing.T) {
	s := newScenario(t)
	var mu sync.Mutex
	var calls []string
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		if calls = append(calls, r.Method+" "+r.URL.Path+" "+r.Header.Get("X-Key")); len(calls) == 1 {
			http.Error(w, "busy", http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	s.watch(fmt.Sprintf(`name: nas
http:
  interval: 100ms
  do: {method: PUT, url: "%s/hunter2", headers: {X-Key: hunter2}}
  undo: {method: DELETE, url: "%[1]s/hunter2"}`, server.URL))

	s.power("OB", "holding")
	s.stays("holding")
	s.power("OL", "watching")
	mu.Lock()
	defer mu.Unlock()
	s.must(want("calls", strings.Join(calls, ", "), "PUT /hunter2 hunter2, PUT /hunter2 hunter2, DELETE /hunter2 ", nil))
	s.logs("status 503", "busy")
	s.must(want("the log shows the secret", strings.Contains(s.Service.Log(), "hunter2"), false, nil))
}

func TestWaitsGateTheRestoreOfLowerWaves(t *testing.T) {
	s := newScenario(t)
	port, err := rig.FreePort()
	s.must(err)
	nas := fmt.Sprintf("127.0.0.1:%d", port)
	s.apply(workload("Deployment", "web", 1, ""))
	s.await("it runs", s.pods("web", 1))
	s.watch(scaleAll,
		fmt.Sprintf("name: nas\nat: restore\nwave: 50\nwait: {tcp: %q, interval: 200ms}", nas), `name: signal
at: restore
wave: 20
wait:
  targets: {apiVersion: v1, kind: ConfigMap, namespaces: [$NS], names: [signal]}
  until: object.data.light == "green"`)
	s.power("OB", "holding")

	s.power("OL", "restoring")
	s.logs("connection refused")
	rig.Consistently(t, quiet, "web waits for the NAS", s.pods("web", 0))
	listener, err := net.Listen("tcp", nas)
	s.must(err)
	rig.CloseAfter(t, listener)

	const signal = "{apiVersion: v1, kind: ConfigMap, metadata: {name: signal, namespace: $NS}, data: {light: %s}}"
	s.logs("found 0")
	s.apply(fmt.Sprintf(signal, "red"))
	rig.Consistently(t, quiet, "web waits for the signal", s.pods("web", 0))
	s.apply(fmt.Sprintf(signal, "green"))
	s.reaches("watching")
	s.must(s.pods("web", 1)())
}
