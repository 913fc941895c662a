"""Submissions that travel: their wire form, the client, and what the service and the pool have in common."""
