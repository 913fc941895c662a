"""Two programs that run at once in one slot, each in a sandbox of its own."""
