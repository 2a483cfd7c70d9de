#!/usr/bin/env bash
# Build the wheel, install it in a clean environment outside the checkout, and use every command there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

rm -rf "$checkout/build/lib"  # or files of an earlier build would go into the wheel
"$checkout/.venv/bin/pip" wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work" "$checkout"
cd "$work"
cp -R "$checkout/sample" sample
"$checkout/.venv/bin/python" -m venv env
env/bin/pip install --quiet --constraint "$checkout/requirements.lock" hopgraph-*.whl
hopgraph=env/bin/hopgraph

preprocess=("$hopgraph" preprocess --dataset wikihow --input sample --output shards)
if "${preprocess[@]}" 2> refusal; then echo "It ran without spaCy's model." >&2; exit 1; fi
grep 'hopgraph download spacy-model' refusal
$hopgraph download spacy-model
"${preprocess[@]}"
$hopgraph train --model gmqs-abs-joint --preset tiny --max-steps 6 --data shards --output run
$hopgraph evaluate --run run --data shards --output test
$hopgraph answer --run run --question "How to Bake Bread" --document sample/bread.txt --explain page.html
grep -q rougeLsum test/report.html
grep -q 'knead the dough' page.html
echo "The wheel works."
