"""Builds and reads an index: the passages of some documents, their vectors, and an inverted index of keys."""
