# Sets noout, stops Rook and Ceph once their users are gone, and restores users only when Ceph is clean.
#
# The parts "noout" and "clean" need Rook's toolbox.
apiVersion: v1alpha1
kind: Hook
name: clean
at: restore
wave: 35
timeout: 15m
wait:
  targets: {selector: app=rook-ceph-tools}
  interval: 5s
  exec:
    command: [ceph, status, --format, json]
    expect: >-
      json.pgmap.pgs_by_state.all(s, s.state_name.startsWith("active+clean"))
---
# Before the drain, which takes the toolbox away.
apiVersion: v1alpha1
kind: Hook
name: noout
wave: 39
timeout: 30s
exec:
  targets: {selector: app=rook-ceph-tools}
  check:
    command: [ceph, osd, dump, --format, json]
    expect: '"noout" in json.flags.split(",")'
  # Without a quorum, ceph hangs.
  do: {command: [ceph, osd, set, noout], timeout: 10s}
  undo: {command: [ceph, osd, unset, noout], timeout: 10s}
  undoFor: 15m
---
apiVersion: v1alpha1
kind: Hook
name: operator
at: halt
wave: 40
timeout: 30s
scale:
  targets:
    kind: Deployment
    selector: app=rook-ceph-operator
    essential: true
---
apiVersion: v1alpha1
kind: Hook
name: gateways
at: halt
wave: 41
timeout: 30s
scale:
  targets:
    kind: Deployment
    selector: app in (rook-ceph-rgw,rook-ceph-mds,rook-ceph-nfs,rook-ceph-exporter,rook-ceph-crashcollector)
    essential: true
---
apiVersion: v1alpha1
kind: Hook
name: osds
at: halt
wave: 42
timeout: 30s
scale:
  targets:
    kind: Deployment
    selector: app in (rook-ceph-osd,rook-ceph-mgr)
    essential: true
---
apiVersion: v1alpha1
kind: Hook
name: mons
at: halt
wave: 43
timeout: 30s
scale:
  targets:
    kind: Deployment
    selector: app=rook-ceph-mon
    essential: true
