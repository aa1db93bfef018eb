"""From datasets and models to the requests that are left to ask."""
