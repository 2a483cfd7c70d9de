"""GMQS on a pretrained Hugging Face model."""
