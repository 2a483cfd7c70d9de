"""The trained chain search, HGN's first step: which paragraphs to read, and when to stop."""
