"""Users' templates, the rows that fill them, and the sandbox that bounds them."""
