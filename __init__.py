"""Multi-hop question answering over sentence graphs."""
