"""The status board: one view of a run, and one renderer, for a cluster and for this machine."""
