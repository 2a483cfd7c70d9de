#!/usr/bin/env bash
# Usage: gather.sh FOLDER. Builds the wheel, and puts it in FOLDER with everything else that install.sh needs.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)

rm -rf "$checkout/build/lib" "$1"/hopgraph-*.whl  # so that no file of an earlier build is included
"$checkout/.venv/bin/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir "$1" "$checkout"
cp "$checkout"/requirements*.lock "$checkout"/worker/{install.sh,requirements.txt} "$1"
# Download and convert the embedding model now, so that a worker needs neither the internet nor torch.
HF_ASSETS_CACHE="$1/assets" "$checkout/.venv/bin/python" -c 'from hopgraph.search.rankers import Embedder; Embedder("cpu")'
