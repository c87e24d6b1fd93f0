# Pauses Percona XtraDB clusters.
apiVersion: v1alpha1
kind: Hook
name: percona-xtradb
wave: 30
timeout: 5m
patch:
  targets: {apiVersion: pxc.percona.com/v1, kind: PerconaXtraDBCluster}
  # What is on an emptyDir would go with the pods, even in a blip.
  when: "!object.spec.?pxc.?volumeSpec.?emptyDir.hasValue()"
  set: {spec: {pause: true}}
  # "paused" only says that no pod is Ready, so the pods are awaited too.
  until: object.status.state == "paused"
  pods: app.kubernetes.io/name=percona-xtradb-cluster,app.kubernetes.io/instance={name},!job-name
  healthy: object.status.state == "ready"
