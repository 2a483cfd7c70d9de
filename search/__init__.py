"""Questions over an index, with no training: rank passages, follow their edges, and quote or read."""
