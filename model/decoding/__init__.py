"""From a network's probabilities to an answer: search, sentence selection and detokenising."""
