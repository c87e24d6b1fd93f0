# Shuts KubeVirt's virtual machines down.
#
# A machine with runStrategy Manual is not started again. One with Once is left
# alone, since restoring it would run it a second time.
apiVersion: v1alpha1
kind: Hook
name: machines
wave: 20
timeout: 3m
patch:
  targets: {apiVersion: kubevirt.io/v1, kind: VirtualMachine}
  when: >-
    object.?status.?created.orValue(false) && object.spec.?runStrategy.orValue("") != "Once"
  # The older field "running" may not stand beside runStrategy.
  set: {spec: {runStrategy: Halted, running: null}}
  until: "!object.?status.?created.orValue(false)"
  healthy: >-
    object.spec.?runStrategy.orValue("") == "Manual" || object.?status.?ready.orValue(false)
