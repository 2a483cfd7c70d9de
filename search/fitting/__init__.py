"""`make fit-search`: fits the weights in search/weights.json."""
