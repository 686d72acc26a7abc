"""The model server, and simulated NPUs on Kubernetes. docs/serving.md is the guide."""
