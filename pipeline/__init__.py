"""Preprocessing: turns raw files into Parquet shards. It imports neither `model` nor torch."""

import logging

# Importing Beam warns that a BigQuery client is missing. We use none, and the warning reads like a fault.
logging.getLogger().addFilter(lambda record: not str(record.msg).startswith("apitools not found"))
