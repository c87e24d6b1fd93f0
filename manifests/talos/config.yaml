# The service's configuration. Put in your UPS and its credentials.
apiVersion: v1alpha1
kind: ExtensionServiceConfig
name: lastcall
configFiles:
  - mountPath: /etc/lastcall/config.yaml
    content: |
      apiVersion: v1alpha1
      kind: Config
      ups:
        - address: ups@nas.lan:3493
          username: monuser
          password: secret
      kubernetes:
        kubeconfig: /etc/lastcall/kubeconfig
      prepare:
        onBattery: 2m
