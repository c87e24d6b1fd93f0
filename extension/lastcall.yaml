name: lastcall
container:
  entrypoint: ./lastcall
  args: [run, --config, /etc/lastcall, --supervised-by-talos]
  mounts:
    - source: /system/run/machined/machine.sock
      destination: /system/run/machined/machine.sock
      type: bind
      options: [rbind, ro]
    # /var survives reboots and upgrades. Talos creates the folder.
    - source: /var/lib/lastcall
      destination: /var/lib/lastcall
      type: bind
      options: [rbind, rw]
    - source: /etc/ssl/certs
      destination: /etc/ssl/certs
      type: bind
      options: [rbind, ro]
# Talos reboots a node whose boot has waited 70 minutes for a service, so this
# one waits for nothing that may never come: no configuration, time or route.
depends:
  # cri starts once /var is mounted, and its dependents stop before the unmount.
  - service: cri
  # Talos would create a missing socket as a folder.
  - path: /system/run/machined/machine.sock
# Exit 0 means that there is no configuration. The service is then finished, the
# boot completes, and applying a configuration starts it again.
restart: untilSuccess
