"""`evalfleet export`. `reading` gives an experiment's last launch, and each format has a folder."""
