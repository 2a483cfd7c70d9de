# A Dataflow worker. `make worker-image` gathers the context and sets the versions.
ARG PYTHON
ARG BEAM
FROM apache/beam_python${PYTHON}_sdk:${BEAM} AS beam

FROM python:${PYTHON}-slim
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY . /opt/hopgraph
ENV HF_ASSETS_CACHE=/opt/hopgraph/assets
RUN cd /opt/hopgraph && PIP_NO_CACHE_DIR=1 ./install.sh
ENTRYPOINT ["/opt/apache/beam/boot"]
