"""The two-stage hierarchical graph network: a selector of sentences, then a reader."""
