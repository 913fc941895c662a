"""Scoring a model: data sets, evaluation and rewards."""
