"""The Local runner of `evalfleet run`. Behind a bridge, Local attempts are outside jobs."""
