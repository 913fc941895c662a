"""The programs that run tests and call solutions. They are sent into a sandbox as source."""
