"""The status board. Cluster runs and local runs share one view model and one renderer."""
