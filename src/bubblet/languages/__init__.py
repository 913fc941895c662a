"""Languages: their declarations, finding their toolchains, and the jobs that compile and run a program."""
