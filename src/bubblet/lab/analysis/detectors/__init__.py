"""Finds things in what a model wrote and what its scripts tried."""
