"""The Beam job of `hopgraph preprocess`."""
