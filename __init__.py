"""Multi-hop question answering over sentence graphs."""

__version__ = "0.2.0"
