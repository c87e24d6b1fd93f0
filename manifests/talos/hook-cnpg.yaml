# Hibernates every CloudNativePG cluster. Talos merges patches by mountPath, so
# each hook can be a patch of its own.
apiVersion: v1alpha1
kind: ExtensionServiceConfig
name: lastcall
configFiles:
  - mountPath: /etc/lastcall/hook-cnpg.yaml
    content: |
      apiVersion: v1alpha1
      kind: Hook
      name: databases
      cnpg: {}
