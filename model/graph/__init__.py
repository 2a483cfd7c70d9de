"""Sentence graphs and the layers that run on them."""

RELATIONS = ("semantic", "topical", "coreference")  # here, so that the command line needs no numpy
