"""Deciding whether a program was right: what grading a class and scoring a model share."""
