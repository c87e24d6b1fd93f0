// Package hooks plays outages through the real binary for each kind of hook and
// each recipe. Its control plane has the real workload controllers.
package hooks

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lastcall-project/lastcall/integration/internal/rig"
	"github.com/lastcall-project/lastcall/integration/internal/site"
	"github.com/lastcall-project/lastcall/pkg/hook"
)

var shared = rig.Shared{Options: rig.ClusterOptions{Audit: true, Controllers: []string{"deployment", "replicaset", "statefulset"}}}

func TestMain(m *testing.M) {
	// Scenarios mostly wait, so more can run than there are cores. -parallel still wins.
	if err := flag.Set("test.parallel", "8"); err != nil {
		log.Fatal(err)
	}
	os.Exit(shared.Run(m))
}

// quiet is how long a scenario watches for something that must not happen.
const quiet = 2 * time.Second

// scenario is a site whose methods end the test when something is wrong. In
// the texts that they take, $NS stands for the site's namespace.
type scenario struct {
	*site.Site
	t *testing.T
}

func newScenario(t *testing.T) *scenario {
	t.Helper()
	if testing.Short() {
		t.Skip("scenarios need real servers")
	}
	t.Parallel()
	place, err := site.New(t.Context(), shared.Cluster(t), site.Options{Name: rig.UniqueName(t)})
	rig.Check(t, err)
	rig.CloseAfter(t, place)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the service's log:\n%s", place.Service.Log())
		}
	})
	return &scenario{Site: place, t: t}
}

func (s *scenario) local(text string) string { return strings.ReplaceAll(text, "$NS", s.Name) }

func (s *scenario) must(err error) {
	s.t.Helper()
	rig.Check(s.t, err)
}

func (s *scenario) await(what string, check func() error) {
	s.t.Helper()
	rig.Eventually(s.t, what, check)
}

func (s *scenario) apply(documents ...string) {
	s.t.Helper()
	s.must(s.API.Apply(s.t.Context(), s.local(strings.Join(documents, "\n---\n"))))
}

func (s *scenario) get(path string) hook.Object {
	s.t.Helper()
	var object hook.Object
	s.must(s.API.Get(s.t.Context(), s.local(path), &object))
	return object
}

// watch starts the service with Hook documents, given without their first two lines.
func (s *scenario) watch(hooks ...string) {
	s.t.Helper()
	const head = "apiVersion: v1alpha1\nkind: Hook\n"
	s.must(s.Configure(s.t.Context(), s.local(head+strings.Join(hooks, "\n---\n"+head)),
		"{prepare: {onBattery: 1s}, halt: {deadline: 80s}, restore: {onMains: 1s}, host: {reserve: 1s}}"))
	s.must(s.Service.Start())
	s.await("the service is logged in", func() error {
		logins, err := s.UPS.Logins()
		return want("logins", logins, 1, err)
	})
}

// power sets ups.status and waits for the phase that follows.
func (s *scenario) power(status, phase string) {
	s.t.Helper()
	s.must(s.UPS.SetStatus(status))
	s.reaches(phase)
}

func (s *scenario) inPhase(phase string) func() error {
	return func() error {
		got, err := s.Service.Phase()
		return want("phase", got, phase, err)
	}
}

func (s *scenario) reaches(phase string) {
	s.t.Helper()
	s.await("the node is "+phase, s.inPhase(phase))
}

func (s *scenario) stays(phase string) {
	s.t.Helper()
	rig.Consistently(s.t, quiet, "the node is still "+phase, s.inPhase(phase))
}

func (s *scenario) logs(words ...string) {
	s.t.Helper()
	s.await(fmt.Sprintf("a line of the log has %q", words), func() error {
		for line := range strings.Lines(s.Service.Log()) {
			if !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(line, word) }) {
				return nil
			}
		}
		return os.ErrNotExist
	})
}

// pods checks the count of an application's pods, and that all are Ready.
func (s *scenario) pods(app string, count int) func() error {
	return func() error {
		pods, err := s.API.ListPods(s.t.Context(), s.Name, "app="+app)
		for _, pod := range pods {
			if !rig.PodReady(pod) {
				return fmt.Errorf("%s is not Ready", pod.Name)
			}
		}
		return want("pods of "+app, len(pods), count, err)
	}
}

// unchanged returns a check that the objects are as they are now, with no mark of lastcall's.
func (s *scenario) unchanged(paths ...string) func() error {
	describe := func() string {
		var all []any
		for _, path := range paths {
			object := s.get(path)
			owned := slices.ContainsFunc(object.Items("metadata", "managedFields"), func(entry hook.Object) bool { return entry.Text("manager") == "lastcall" })
			all = append(all, object["spec"], object.Child("metadata", "labels"), object.Child("metadata", "annotations"), owned)
		}
		text, err := json.Marshal(all)
		s.must(err)
		return string(text)
	}
	before := describe()
	return func() error { return want("objects", describe(), before, nil) }
}

func want[T comparable](what string, got, wanted T, err error) error {
	if err == nil && got != wanted {
		return fmt.Errorf("%s:\n got %v\nwant %v", what, got, wanted)
	}
	return err
}

// workload is a Deployment or StatefulSet whose pods have the label app=name.
func workload(kind, name string, replicas int, moreSpec string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s, namespace: $NS}, spec: {
  replicas: %d, selector: {matchLabels: {app: %[2]s}}, %[4]s
  template: {metadata: {labels: {app: %[2]s}}, spec: {terminationGracePeriodSeconds: 300, containers: [{name: main, image: none}]}}}}`,
		kind, name, replicas, moreSpec)
}

const (
	deployments  = "/apis/apps/v1/namespaces/$NS/deployments/"
	statefulSets = "/apis/apps/v1/namespaces/$NS/statefulsets/"
	replicaSets  = "/apis/apps/v1/namespaces/$NS/replicasets"
)
