PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
HOPGRAPH := $(BIN)/hopgraph

MODEL ?= gmqs-abs-joint
DATASET ?= $(if $(filter hgn,$(MODEL)),hotpotqa,pubmedqa)
INPUT ?= data/raw/$(DATASET)
SHARDS ?= $(or $(BUCKET),data)/shards/$(DATASET)
RUN ?= runs/$(DATASET)/$(MODEL)
SPLIT ?= $(shell $(BIN)/python -c 'from hopgraph.pipeline.datasets import DATASETS as all; print(all.get("$(DATASET)", all["custom"]).reported_split)')
IMAGE ?= $(REGION)-docker.pkg.dev/$(PROJECT)/hopgraph/worker:latest

require = $(if $(call unset,$1),$(error Set $(call unset,$1). See docs/dataflow.md))
unset = $(strip $(foreach name,$1,$(if $($(name)),,$(name))))
ifeq ($(RUNNER),dataflow)
BEAM = $(call require,PROJECT REGION BUCKET)--runner=DataflowRunner --project=$(PROJECT) --region=$(REGION) \
	--temp_location=$(BUCKET)/temp --sdk_container_image=$(IMAGE)
else
BEAM = $(if $(RUNNER),--runner=$(RUNNER))
endif

# These speed up training on a CPU. Without them, glibc returns each step's large tensors to the system, and
# the next step has to ask for the memory again.
train ablate paper-experiment bench hgn-table: export MALLOC_MMAP_MAX_ ?= 0
train ablate paper-experiment bench hgn-table: export MALLOC_TRIM_THRESHOLD_ ?= 17179869184

.PHONY: install torch-scatter dataflow worker-image demo test test-systems test-wheel lint preprocess train evaluate
.PHONY: ablate paper-experiment bench bench-scale bench-search fit-search gpu-check hgn-table
.DEFAULT_GOAL := install

install: $(INSTALLED)

$(INSTALLED): requirements.lock setup.cfg
	@$(PYTHON) -c 'import sys; sys.exit(sys.platform == "win32" and "hopgraph needs Linux or macOS. On Windows, use WSL.")'
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14) and "hopgraph needs Python 3.11, 3.12 or 3.13: set PYTHON=...")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	$(BIN)/pip install --quiet --no-deps --no-build-isolation --editable .
	$(BIN)/pip show --quiet en_core_web_md 2>/dev/null || $(HOPGRAPH) download spacy-model
	touch $@

# torch-scatter compiles against the installed torch, which takes about five minutes. If it finds no CUDA
# toolkit, it silently builds for the CPU alone. So on a GPU machine we require the toolkit, and bypass pip's
# cache, which may hold a CPU build.
torch-scatter: $(INSTALLED)
	gpu=$$($(BIN)/python -c 'from hopgraph.model.devices import choose_device; print(int(choose_device().type == "cuda"))') && \
	if [ $$gpu = 1 ]; then \
		$(BIN)/python -c 'import sys, torch.utils.cpp_extension as tools; sys.exit(not tools.CUDA_HOME and "There is a GPU, but no CUDA toolkit to build torch-scatter for it. Install one, and set CUDA_HOME.")' && \
		rebuild="--force-reinstall --no-deps --no-cache-dir"; \
	fi && \
	FORCE_CUDA=$$gpu CXXFLAGS=-g0 $(BIN)/pip install --quiet --no-build-isolation $$rebuild torch-scatter==2.1.2

dataflow: .venv/.dataflow

.venv/.dataflow: $(INSTALLED) requirements-dataflow.lock
	$(BIN)/pip install --quiet --constraint requirements.lock --requirement requirements-dataflow.lock
	touch $@

# A Dataflow worker must have the same Python, Beam and hopgraph as the machine that launches the job.
worker-image: $(INSTALLED)
	$(if $(filter file,$(origin IMAGE)),$(call require,PROJECT REGION))
	worker/gather.sh build/worker
	docker build --platform linux/amd64 --file worker/Dockerfile --tag $(IMAGE) \
		--build-arg PYTHON=$$($(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")') \
		--build-arg BEAM=$$(sed -n 's/^apache-beam==//p' requirements.lock) build/worker
	docker push $(IMAGE)

# The steps of docs/tutorial.md.
demo: $(INSTALLED)
	@echo "The sample is small and model-written. It shows the workflow, not the quality."
	$(HOPGRAPH) preprocess --dataset custom --input sample/tutorial/records.csv --output build/demo/shards --overwrite
	$(HOPGRAPH) train --model hgn --data build/demo/shards --output build/demo/run --overwrite $(ARGS)
	$(HOPGRAPH) evaluate --run build/demo/run --data build/demo/shards --output build/demo/run/test
	$(HOPGRAPH) answer --run build/demo/run --document sample/tutorial/notes/*.txt --explain build/demo/answer.html \
		--question "Where is the company that makes the Petrel pump based?"

test: dataflow
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m 'not system' $(ARGS)

test-systems: dataflow
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m system $(ARGS)

test-wheel: dataflow
	tests/check_wheel.sh

# The checkout is the package itself, so mypy and import-linter reach it through a link named hopgraph.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && ln -s "$(CURDIR)" "$$links/hopgraph" && cd "$$links" && \
		"$(CURDIR)/$(BIN)/lint-imports" hopgraph/pyproject.toml --no-cache --no-logo && \
		"$(CURDIR)/$(BIN)/mypy" --config-file hopgraph/pyproject.toml --cache-dir "$(CURDIR)/.mypy_cache" \
		hopgraph/*.py hopgraph/commands hopgraph/pipeline hopgraph/model hopgraph/search hopgraph/report hopgraph/benchmarks

# DATA is the folder that holds the raw wikihow/ folder. Without it, only the models are measured, on existing
# shards.
bench: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint requirements.lock --requirement benchmarks/requirements.txt
	$(BIN)/python -m hopgraph.benchmarks $(if $(DATA),--data "$(DATA)",--shards data/shards/wikihow) $(ARGS)

bench-scale: $(INSTALLED)
	$(BIN)/python -m hopgraph.benchmarks.scaling --data "$(DATA)" $(ARGS)

bench-search: $(INSTALLED)
	$(BIN)/pip install --quiet --constraint requirements.lock --requirement benchmarks/requirements.txt
	$(BIN)/python -m hopgraph.benchmarks.searching --data "$(DATA)" $(ARGS)

fit-search: $(INSTALLED)
	$(BIN)/python -m hopgraph.search.fitting --data "$(DATA)" $(ARGS)

# This target installs nothing. It uses .venv if there is one. Otherwise it uses PYTHON, which must have the
# trainer's libraries and pytest.
gpu-check:
	links=$$(mktemp -d) && trap 'rm -r "$$links"' EXIT && ln -s "$(CURDIR)" "$$links/hopgraph" && \
		PYTHONPATH="$$links$${PYTHONPATH:+:$$PYTHONPATH}" $(or $(wildcard $(BIN)/python),$(PYTHON)) \
		-m hopgraph.benchmarks.gpu_check --shards "$(SHARDS)" $(ARGS)

# TABLE is top_n, reader or edges.
hgn-table: $(INSTALLED)
	$(BIN)/python -m hopgraph.benchmarks.hgn_tables $(TABLE) $(ARGS)

preprocess: $(INSTALLED) $(if $(findstring gs://,$(INPUT) $(SHARDS)),dataflow)
ifeq ($(origin INPUT)$(filter custom,$(DATASET)),file)
	@test -n "$$(ls "$(INPUT)" 2>/dev/null)" || $(HOPGRAPH) download $(DATASET) --output "$(INPUT)"
endif
	$(HOPGRAPH) preprocess --dataset $(DATASET) --input "$(INPUT)" --output "$(SHARDS)" $(BEAM) $(ARGS)

train: $(INSTALLED)
	$(HOPGRAPH) train --model $(MODEL) --data "$(SHARDS)" --output "$(RUN)" $(ARGS)

evaluate: $(INSTALLED)
	$(HOPGRAPH) evaluate --run "$(RUN)" --data "$(SHARDS)" --split $(SPLIT) --output "$(RUN)/$(SPLIT)" $(ARGS)

ablate: $(INSTALLED)
	$(HOPGRAPH) ablate --model $(MODEL) --data "$(SHARDS)" --output "$(RUN)-ablation" $(ARGS)

# Reproduces the GMQS paper's Tables II and III for DATASET. It preprocesses only if there are no shards yet.
paper-experiment: $(INSTALLED)
	test -f "$(SHARDS)/manifest.json" || $(MAKE) preprocess ARGS=
	$(BIN)/python -m hopgraph.benchmarks.paper_experiment --data "$(SHARDS)" --output runs/$(DATASET)/paper $(ARGS)
