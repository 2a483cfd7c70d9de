"""Comparisons of two things, settled in code where their sentences leave no doubt."""
