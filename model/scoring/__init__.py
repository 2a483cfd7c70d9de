"""ROUGE, HotpotQA's scores, and the baselines."""
