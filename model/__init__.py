"""Networks, batches, search and metrics. Imports no Beam, spaCy or gensim."""
