# Stops Argo CD from reconciling its Applications.
#
# An ApplicationSet removes the annotation from its Applications, unless it
# lists it under spec.preservedFields.annotations.
apiVersion: v1alpha1
kind: Hook
name: applications
wave: 10
timeout: 15s
patch:
  targets: {apiVersion: argoproj.io/v1alpha1, kind: Application}
  set:
    metadata:
      annotations: {argocd.argoproj.io/skip-reconcile: "true"}
