"""`kubectl board`. It reaches the cluster through kubectl, and so logs in exactly as that does.

Python's client would take a second to import, and knows fewer ways to log in.
"""
