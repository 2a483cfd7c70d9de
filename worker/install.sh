#!/bin/sh
# Install a worker, from the folder that gather.sh filled, into the Python on the path.
set -eu
pip install --quiet --constraint requirements.lock --requirement requirements.txt --requirement requirements-dataflow.lock
pip install --quiet --no-deps hopgraph-*.whl
hopgraph download spacy-model
