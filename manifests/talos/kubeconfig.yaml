# Access to the cluster through KubePrism, which needs no VIP and no DNS.
# Put in the CA and the token of lastcall's own ServiceAccount, never an admin's.
apiVersion: v1alpha1
kind: ExtensionServiceConfig
name: lastcall
configFiles:
  - mountPath: /etc/lastcall/kubeconfig
    content: |
      apiVersion: v1
      kind: Config
      current-context: lastcall
      contexts:
        - name: lastcall
          context: {cluster: kubeprism, user: lastcall}
      clusters:
        - name: kubeprism
          cluster:
            server: https://127.0.0.1:7445
            certificate-authority-data: YOUR+CLUSTER+CA+IN+BASE64+GOES+HERE+
      users:
        - name: lastcall
          user:
            token: YOUR-TOKEN-GOES-HERE
