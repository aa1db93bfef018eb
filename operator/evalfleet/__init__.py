"""The controllers, partitioners and runners, the operator and the command line."""
