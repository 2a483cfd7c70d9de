"""What earlier releases stored, as today's code reads it. tests/released has some of each format."""
