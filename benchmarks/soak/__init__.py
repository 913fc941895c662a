"""A long run through the service, with hostile programs and kills: `python -m benchmarks.soak --help`."""
