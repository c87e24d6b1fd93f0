# Shuts Crunchy's PostgreSQL clusters down, each primary last.
apiVersion: v1alpha1
kind: Hook
name: crunchy
wave: 30
timeout: 3m
patch:
  targets: {apiVersion: postgres-operator.crunchydata.com/v1beta1, kind: PostgresCluster}
  set: {spec: {shutdown: true}}
  pods: postgres-operator.crunchydata.com/cluster={name},postgres-operator.crunchydata.com/instance
  healthy: >-
    object.status.instances.all(i, i.?readyReplicas.orValue(0) == i.?replicas.orValue(0))
