version: v1alpha1
metadata:
  name: lastcall
  version: "@VERSION@"
  author: The lastcall authors
  description: |
    Watches a UPS through NUT. Stops operator-run workloads while their operators
    are alive, then stops the node, and puts everything back when power returns.
  compatibility:
    talos:
      version: ">= v1.12.0"
