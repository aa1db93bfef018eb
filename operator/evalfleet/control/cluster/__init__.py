"""Access to Kubernetes: API calls, watches, caches and kubectl."""
