"""The Kubernetes runner: each attempt is a Job."""
