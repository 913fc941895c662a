"""Watching and steering a run from another process."""
