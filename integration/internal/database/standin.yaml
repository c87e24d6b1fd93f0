# The stand-in operator, under the names that CloudNativePG uses.
{apiVersion: v1, kind: Namespace, metadata: {name: cnpg-system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: cnpg-manager, namespace: cnpg-system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: cnpg-manager}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: cnpg-manager, namespace: cnpg-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: cnpg-instance}
rules: [{apiGroups: [postgresql.cnpg.io], resources: [clusters], verbs: [get, list, watch]}]
---
apiVersion: v1
kind: Service
metadata: {name: cnpg-webhook-service, namespace: cnpg-system}
spec:
  selector: {app.kubernetes.io/name: cloudnative-pg}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cnpg-controller-manager
  namespace: cnpg-system
  labels: {app.kubernetes.io/name: cloudnative-pg}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: cloudnative-pg}
  template:
    metadata:
      labels: {app.kubernetes.io/name: cloudnative-pg}
    spec:
      serviceAccountName: cnpg-manager
      terminationGracePeriodSeconds: 10
      containers:
        - name: manager
          image: lastcall.test/postgresql:15
          command: [/manager, controller]
          env: [{name: POSTGRES_IMAGE_NAME, value: "lastcall.test/postgresql:15"}]
          readinessProbe: {tcpSocket: {port: 9443}, periodSeconds: 2}
