"""Making examples from rows: the prompt, the choices, the right answer and the few-shot examples."""
