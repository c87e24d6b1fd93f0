# Sets Ceph's noout flag, and restores the databases only when Ceph is clean.
#
# Both parts need Rook's toolbox.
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
