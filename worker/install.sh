#!/bin/sh
# Installs a worker's packages into the Python on the path. Run it in the folder that gather.sh filled.
set -eu
pip install --quiet --constraint requirements.lock --requirement requirements.txt --requirement requirements-dataflow.lock
pip install --quiet --no-deps hopgraph-*.whl
hopgraph download spacy-model
