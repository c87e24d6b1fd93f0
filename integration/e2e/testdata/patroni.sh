#!/bin/sh
# Starts one member. The replica waits for the file "go" in its volume, so that
# a test decides when it joins.
set -e
trap 'exit 0' TERM
case $HOSTNAME in
*-0) tags='{}' ;;
*) tags=$REPLICA_TAGS; until [ -e /data/go ]; do sleep 0.2; done ;;
esac
cat >/tmp/patroni.yaml <<CONFIG
scope: $CLUSTER
name: $HOSTNAME
tags: $tags
watchdog: {mode: "off"}
restapi: {listen: "0.0.0.0:8008", connect_address: "$POD_IP:8008", $RESTAPI}
kubernetes:
  namespace: default
  labels: {application: patroni}
  scope_label: cluster-name
  use_endpoints: $USE_ENDPOINTS
  pod_ip: $POD_IP
  ports: [{name: postgresql, port: 5432}]
bootstrap:
  dcs: {ttl: 120, loop_wait: 2, retry_timeout: 50}
  initdb: [no-sync, {locale: C}]
postgresql:
  listen: 0.0.0.0:5432
  connect_address: $POD_IP:5432
  data_dir: /data/pg
  pgpass: /tmp/pgpass
  parameters: {unix_socket_directories: /tmp, shared_buffers: 8MB, fsync: "off"}
  pg_hba: [local all all trust, host all all all trust, host replication all all trust]
  basebackup: [{checkpoint: fast}, no-sync]
  authentication:
    superuser: {username: postgres, password: unused}
    replication: {username: replicator, password: unused}
CONFIG
exec patroni /tmp/patroni.yaml
