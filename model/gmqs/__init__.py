"""GMQS: Deng et al. 2024, graph-enhanced multi-hop query-focused summarisation."""
