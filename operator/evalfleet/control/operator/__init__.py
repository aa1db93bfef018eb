"""`evalfleet operator`: both controllers for a cluster's runs, with its Lease, its probes and its bridges."""
