"""`kubectl board`. It reaches the cluster through kubectl, and so logs in exactly as kubectl does.

The Python client would take a second to import, and supports fewer ways to log in.
"""
