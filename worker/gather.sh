#!/usr/bin/env bash
# Put the wheel, and all else that install.sh needs, in the folder $1.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)

rm -rf "$checkout/build/lib" "$1"/hopgraph-*.whl  # or files of an earlier build would go along
"$checkout/.venv/bin/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir "$1" "$checkout"
cp "$checkout"/requirements*.lock "$checkout"/worker/{install.sh,requirements.txt} "$1"
# The embedder, ready to run, so that a worker needs neither the internet nor torch.
HF_ASSETS_CACHE="$1/assets" "$checkout/.venv/bin/python" -c 'from hopgraph.search.rankers import Embedder; Embedder("cpu")'
