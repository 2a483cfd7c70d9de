"""The Beam job of `hopgraph preprocess`.

The launcher first copies the input into the output folder in chunks (staging.py). Workers then split each
chunk into sentences, fit the vocabulary, tf-idf and LDA, and turn each chunk into a shard (steps.py).
"""
