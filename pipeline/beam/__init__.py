"""What the two Beam jobs, `preprocess` and `index`, share."""
