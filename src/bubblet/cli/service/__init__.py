"""The commands that host a service: `serve`, `worker` and `token`."""
