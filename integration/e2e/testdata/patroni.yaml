# One cluster of two members: the first on node2, the second on node1.
apiVersion: v1
kind: Service
metadata: {name: $CLUSTER}
spec:
  selector: $SELECTOR
  ports: [{name: postgresql, port: 5432}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-$CLUSTER-0}
spec: {volumeName: node2-$VOLUME, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data-$CLUSTER-1}
spec: {volumeName: node1-$VOLUME, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: $CLUSTER}
spec:
  replicas: 2
  selector: {matchLabels: {application: patroni, cluster-name: $CLUSTER}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  template:
    metadata: {labels: {application: patroni, cluster-name: $CLUSTER}}
    spec:
      terminationGracePeriodSeconds: 300
      securityContext: {runAsUser: 26, runAsGroup: 26}
      containers:
        - name: patroni
          image: lastcall.test/patroni:3
          volumeMounts: [{name: data, mountPath: /data}]
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: CLUSTER, value: $CLUSTER}
            - {name: USE_ENDPOINTS, value: "$USE_ENDPOINTS"}
            - {name: REPLICA_TAGS, value: "$REPLICA_TAGS"}
            - {name: RESTAPI, value: "$RESTAPI"}
