"""The controllers, partitioners and runners, the operator and the command line. No name here is public."""
