"""The Kubernetes side: its API, caches of its objects, and the operator that watches them."""
