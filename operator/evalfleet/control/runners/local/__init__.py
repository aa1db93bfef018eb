"""The Local runner of `evalfleet run`. On a bridge, Local attempts are external jobs instead."""
