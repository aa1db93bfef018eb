"""What is made of a run's scores: the means of groups, and the verdicts of gates."""
