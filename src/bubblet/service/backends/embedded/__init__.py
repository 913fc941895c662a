"""The backend of a single host, with its runs in SQLite."""
