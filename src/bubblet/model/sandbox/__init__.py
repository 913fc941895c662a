"""What a Sandbox is asked and what it answers, the same on this host and through a service."""
