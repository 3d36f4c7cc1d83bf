# An actor image that includes your environment's package. The learner needs no simulator, so it
# uses the standard image. From this folder:
#
#   docker build -t corridor-actor:1 .
#   helm install corridor ../../deploy/helm/pronk --values values.yaml

# Use pronk-actor instead if your package imports torch, or defines a network or a connector.
ARG BASE=pronk-actor-slim:0.2.0
FROM ${BASE}
USER root
COPY . /tmp/corridor
RUN pip install --no-cache-dir --no-build-isolation /tmp/corridor && rm -r /tmp/corridor
USER 10001:10001
