"""The training loop, its step, its processes and the run folder."""
