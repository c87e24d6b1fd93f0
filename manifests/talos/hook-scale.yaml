# Scales labelled Deployments to zero before the databases stop.
apiVersion: v1alpha1
kind: ExtensionServiceConfig
name: lastcall
configFiles:
  - mountPath: /etc/lastcall/hook-scale.yaml
    content: |
      apiVersion: v1alpha1
      kind: Hook
      name: applications
      scale:
        targets:
          apiVersion: apps/v1
          kind: Deployment
          selector: lastcall=stop
