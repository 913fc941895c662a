"""Code that runs only inside a sandbox, once the walls are up. It needs only the standard library."""
