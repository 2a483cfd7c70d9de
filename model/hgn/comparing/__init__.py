"""Comparisons, settled in code: each side's date, count or country is looked up, and the two are compared."""
