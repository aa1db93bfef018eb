"""IFEval (Zhou et al. 2023): instructions that a program can check."""
