"""What keeps and executes runs: this host alone, or a pool of hosts behind a NATS broker."""
