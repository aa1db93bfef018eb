"""The Code scorer: finds the program in a reply, and runs the dataset's tests on it in a sandbox."""
