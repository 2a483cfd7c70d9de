"""Answers questions from an index, with no training: it ranks passages, follows their edges and quotes."""
