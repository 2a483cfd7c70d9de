"""From a network's probabilities to an answer: search, sentence selection, detokenising and the check."""
