"""An experiment's directory as the commands see it: where it is, who owns it, and its last board."""
