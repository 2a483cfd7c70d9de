"""From shards to training batches: the splits, the cache of encoded examples, the sampler and the loader."""
