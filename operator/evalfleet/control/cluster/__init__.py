"""Talking to Kubernetes: the API server's calls, watches and caches, and kubectl."""
