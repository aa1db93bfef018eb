"""`evalfleet fetch`: a cluster run's files, brought to this machine by a pod that reaches its storage."""
