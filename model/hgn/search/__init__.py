"""HGN's open-domain front: search an index for a chain of passages, and read it. It needs no training."""
