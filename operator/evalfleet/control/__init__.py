"""What reconciles: the operator, the bridge, and the controllers and runners that both are made of."""
