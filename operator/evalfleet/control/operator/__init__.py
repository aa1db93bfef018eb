"""`evalfleet operator`: both controllers on a cluster, with leader election, probes and bridge tracking."""
