#!/usr/bin/env bash
# Build the wheel, install it in a clean environment outside the checkout, and use every command there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"$checkout/worker/gather.sh" "$work/context"
cd "$work"
"$checkout/.venv/bin/python" -m venv env
env/bin/pip install --quiet --constraint "$checkout/requirements.lock" context/hopgraph-*.whl
hopgraph=env/bin/hopgraph
$hopgraph download sample
diff -r sample "$checkout/sample"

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
(cd sample && ../env/bin/python -m hopgraph train --settings ../run/run.json --output ../again)
$hopgraph inspect shards --example "$($hopgraph inspect shards | sed -n "s/.*--example '\(.*\)'\.$/\1/p")" --page example.html
grep -q 'id="relation-coreference"' example.html
GLOO_SOCKET_IFNAME=lo env/bin/torchrun --standalone --local-addr 127.0.0.1 --nproc-per-node 2 \
    -m hopgraph train --model gmqs-ext --preset tiny --max-steps 2 --device cpu --data shards --output shared
$hopgraph index --input sample/handbook --output index
$hopgraph answer --index index --question "Which team maintains the service that turns invoices into PDF files?" --explain chain.html
grep -q '<mark class="answer">Documents' chain.html

# A Dataflow worker's environment, made as the image makes it, runs the pipeline on an object store.
"$checkout/.venv/bin/python" -m venv worker
(cd context && PATH="$work/worker/bin:$PATH" ./install.sh)
if worker/bin/pip show --quiet torch 2> /dev/null; then echo "The worker has torch." >&2; exit 1; fi
cd "$checkout"
HF_ASSETS_CACHE="$work/context/assets" HOPGRAPH_WORKER="$work/worker/bin/hopgraph" .venv/bin/pytest tests/cloud -k object_store
echo "The wheel works."
