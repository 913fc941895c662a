"""The ways to judge one program on a problem: by its output, by a dialogue, or by unit tests."""
