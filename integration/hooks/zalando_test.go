package hooks

import (
	"errors"
	"strings"
	"testing"
)

// Real Patroni is in the e2e tests. Here the operator is dead, which only the
// lack of an effect shows.
func TestZalandosClusterStopsWithoutItsOperator(t *testing.T) {
	s := newScenario(t)
	postgresql := schema{"zalando-postgresql.yaml", "acid.zalan.do", "v1", "postgresql", "postgresqls"}
	s.install(postgresql)
	cluster := specimen{schema: postgresql, spec: "{numberOfInstances: 2, teamId: t, postgresql: {version: '17'}, volume: {size: 1Gi}}"}
	s.apply(cluster.manifest(s, "{}"),
		strings.ReplaceAll(workload("StatefulSet", "x", 2, ""), "{app: x}", "{app: x, application: spilo, cluster-name: x}"))
	s.await("it runs", s.pods("x", 2))
	restored := s.unchanged(postgresql.path("x"), statefulSets+"x")
	s.watch("name: pg\npatroni: {namespaces: [$NS]}")

	s.power("OB", "holding")
	s.must(errors.Join(s.pods("x", 0)(), want("instances", s.get(postgresql.path("x")).Int("spec", "numberOfInstances"), 0, nil)))
	s.must(s.UPS.SetStatus("OL"))
	s.await("all is as before", restored)
	s.expectStrictPatches([]specimen{cluster})
	s.apply(cluster.manifest(s, "{spec: {numberOfInstances: 3}}"))
}
