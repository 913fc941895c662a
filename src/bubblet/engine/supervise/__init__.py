"""The supervisor's side of a running job: its fork server, streams, meters, files and calls."""
