"""The control plane: the operator, the bridge, and the controllers and runners that they share."""
