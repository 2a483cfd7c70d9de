"""Shards to flat arrays, once; the sampler; the layout of a batch."""
