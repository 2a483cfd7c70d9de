"""Documents to an index: passages, the edges between them, and BM25's weights."""
