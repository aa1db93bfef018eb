"""What a run keeps: experiments, plans and answers, on any kind of storage."""
