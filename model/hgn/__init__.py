"""The two-stage hierarchical graph network: a selector picks sentences, and a reader finds the answer."""
