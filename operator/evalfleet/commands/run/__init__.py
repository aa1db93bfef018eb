"""`evalfleet run`: the same controllers, with the resources in this process and no cluster."""
