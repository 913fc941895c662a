"""Modules whose text is put around a solution or a checker, or before its tests. Each stands alone."""
