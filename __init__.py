"""Multi-hop question answering over sentence graphs."""

__version__ = "0.1.0"
