# Find a number from 1 to 1000 in ten guesses. The judge answers each with higher, lower or correct.
problem_format_version: 2025-09
name: Guess
type: interactive
