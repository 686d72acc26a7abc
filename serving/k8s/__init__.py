"""The device plugin and the node labeller. docs/kubernetes.md is the guide."""
