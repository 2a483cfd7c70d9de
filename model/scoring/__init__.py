"""Scores and baselines. A scorecard is given each prediction by `add`, and returns metrics from `finish`."""
