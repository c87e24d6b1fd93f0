# A configuration as the first release wrote it. Every later release must read it.
apiVersion: v1alpha1
kind: Config
node: node1
stateDir: /var/lib/lastcall
ups:
  - address: ups@nas.lan:3493
    username: monuser
    password: secret
  - address: rack@[fd00::1]
    id: rack
    username: admin
    passwordFile: /etc/lastcall/password
    powerValue: 2
    role: primary
    tls: {caFile: /etc/lastcall/ca.pem}
    cutAfter: 90s
minSupplies: 2
kubernetes:
  kubeconfig: /etc/lastcall/kubeconfig
  namespace: power
prepare: {onBattery: 2m, chargeBelow: 50, runtimeBelow: off}
halt: {runtimeBelow: 3m, silence: 15s, deadline: 40s}
restore: {onMains: 30s, chargeAbove: 30}
host:
  driver: command
  command: [/sbin/openrc-shutdown, -p, now]
  action: reboot
---
apiVersion: v1alpha1
kind: Hook
name: databases
cnpg: {}
---
apiVersion: v1alpha1
kind: Hook
name: queues
wave: 25
timeout: 90s
at: halt
scope: node
patch:
  targets: {apiVersion: example.org/v1, kind: Queue, namespaces: [shop], selector: tier=web}
  set: {spec: {paused: true, replicas: 0}}
  until: object.status.state == "paused"
