"""The store: experiments, plans and answers, on any kind of storage."""
