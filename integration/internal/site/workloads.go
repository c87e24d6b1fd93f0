package site

import (
	"context"
	"fmt"

	"github.com/lastcall-project/lastcall/integration/internal/standin/operator"
)

// AddDatabase applies a Cluster. Its pods are name-1, name-2 and so on.
func (s *Site) AddDatabase(ctx context.Context, name string, instances int) error {
	return s.API.Apply(ctx, fmt.Sprintf(`
apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata: {name: %s, namespace: %s}
spec: {instances: %d}
`, name, s.Name, instances))
}

// AddPooler applies a Pooler of two pods in front of a database.
func (s *Site) AddPooler(ctx context.Context, name, database string) error {
	return s.API.Apply(ctx, fmt.Sprintf(`
apiVersion: postgresql.cnpg.io/v1
kind: Pooler
metadata: {name: %s, namespace: %s}
spec: {instances: 2, type: rw, cluster: {name: %s}}
`, name, s.Name, database))
}

// AddApplication applies a pod that a drain evicts. Nothing brings it back.
func (s *Site) AddApplication(ctx context.Context, name string) error {
	return s.API.Apply(ctx, fmt.Sprintf(`
apiVersion: v1
kind: Pod
metadata:
  name: %s
  namespace: %s
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: %[1]s, uid: %[1]s, controller: true}]
spec:
  nodeName: %[2]s
  terminationGracePeriodSeconds: 300
  containers: [{name: main, image: none}]
`, name, s.Name))
}

// Database reads a Cluster.
func (s *Site) Database(ctx context.Context, name string) (cluster operator.Cluster, err error) {
	err = s.API.Get(ctx, operator.ClusterPath(s.Name, name), &cluster)
	return cluster, err
}

// Cordoned reports whether the site's Node is unschedulable.
func (s *Site) Cordoned(ctx context.Context) (bool, error) {
	node, err := s.API.GetNode(ctx, s.Name)
	return node.Spec.Unschedulable, err
}

// Healthy returns nil if every pod of a database is ready and nothing hibernates it.
func (s *Site) Healthy(ctx context.Context, name string) error {
	cluster, err := s.Database(ctx, name)
	if err != nil {
		return err
	}
	status := cluster.Status
	if status.Phase != operator.PhaseHealthy || status.ReadyInstances != cluster.Spec.Instances || cluster.HibernationReason() != "" {
		return fmt.Errorf("%s has %d of %d instances ready, phase %q, hibernation %q",
			name, status.ReadyInstances, cluster.Spec.Instances, status.Phase, cluster.HibernationReason())
	}
	return nil
}
