"""From an example to a shard row: sentences, tokens, tf-idf, topics, coreference, edges and labels."""
