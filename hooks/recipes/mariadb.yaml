# Suspends mariadb-operator, and then scales its StatefulSets to zero.
apiVersion: v1alpha1
kind: Hook
name: suspend
wave: 30
timeout: 15s
patch:
  targets: {apiVersion: k8s.mariadb.com/v1alpha1, kind: MariaDB}
  set: {spec: {suspend: true}}
  until: object.status.conditions.exists(c, c.type == "Ready" && c.reason == "Suspended")
  healthy: >-
    object.status.conditions.exists(c, c.type == "Ready" && c.status == "True" && c.reason != "Suspended")
---
apiVersion: v1alpha1
kind: Hook
name: stop
wave: 31
timeout: 3m
scale:
  targets: {kind: StatefulSet, owner: MariaDB}
  # What is on an emptyDir would go with the pods, even in a blip.
  when: object.spec.?volumeClaimTemplates.orValue([]).exists(t, t.metadata.name == "storage")
  # Galera's pods turn Ready only after the operator has recovered the cluster.
  waitReady: false
