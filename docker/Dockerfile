# The three services' images. From the repository's root:
#
#   docker build -f docker/Dockerfile --target actor -t pronk-actor .
#
# The other targets are `learner` and `weights`. They are in one file so that the actor and the CPU
# learner share their one large layer.

# Any image with Python 3.11 or newer as `python3`, and its `venv` module.
ARG BASE=python:3.11-slim-bookworm
# Any text here makes the build take its packages from docker/wheels alone.
ARG OFFLINE=


FROM ${BASE} AS tools
RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:${PATH} PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml constraints.txt docker/install.py ./

FROM tools AS packages
# Which torch: `cpu`, or for the learner `cuda`, whose wheels bring the CUDA libraries along.
ARG DEVICE=cpu
# Extras of pyproject.toml, with commas between them.
ARG EXTRAS=s3
ARG OFFLINE
RUN --mount=type=bind,source=docker/wheels,target=/wheels python install.py "${DEVICE}" "${EXTRAS}"

FROM tools AS weights-packages
ARG OFFLINE
RUN --mount=type=bind,source=docker/wheels,target=/wheels python install.py weights

# Pronk itself comes last, so that a change to it installs none of the above again.
FROM tools AS pronk
COPY README.md ./
COPY pronk pronk
COPY services services
ARG OFFLINE
RUN --mount=type=bind,source=docker/wheels,target=/wheels python install.py pronk


FROM ${BASE} AS runtime
RUN echo 'pronk:x:10001:10001::/tmp:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'pronk:x:10001:' >> /etc/group
ENV PATH=/opt/venv/bin:${PATH} PYTHONUNBUFFERED=1 PYTHONFAULTHANDLER=1 PRONK_METRICS=0.0.0.0:9090
# An `env.id` of `module:name` is looked for here too.
WORKDIR /app
USER 10001:10001
EXPOSE 9090

FROM runtime AS weights
COPY --from=weights-packages /opt/venv /opt/venv
COPY --from=pronk /opt/pronk /opt/venv
ENV PRONK_LISTEN=0.0.0.0:50052
EXPOSE 50052
ENTRYPOINT ["pronk-weights"]

FROM runtime AS learner
COPY --from=packages /opt/venv /opt/venv
COPY --from=pronk /opt/pronk /opt/venv
ENV PRONK_LISTEN=0.0.0.0:50051 NVIDIA_DRIVER_CAPABILITIES=compute,utility
EXPOSE 50051
ENTRYPOINT ["pronk-learner"]

FROM runtime AS actor
COPY --from=packages /opt/venv /opt/venv
COPY --from=pronk /opt/pronk /opt/venv
ENTRYPOINT ["pronk-actor"]
