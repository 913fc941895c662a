"""The kinds of task, whatever data set they come from: Python tests, cases, and tests in other languages."""
