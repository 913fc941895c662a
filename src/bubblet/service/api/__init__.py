"""Our own routes, and what every request passes through on its way to a backend."""
