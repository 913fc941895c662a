"""The programs that read and run Python tests. `judging.inside` sends them into a sandbox."""
