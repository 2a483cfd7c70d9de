"""Sentence graphs and the layers that run on them."""
