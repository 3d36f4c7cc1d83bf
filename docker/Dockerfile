# The three services' images. From the repository's root:
#
#   docker build -f docker/Dockerfile --target actor -t pronk-actor .
#
# The other targets are `learner` and `weights`. They are in one file so that the actor and the CPU
# learner share their one large layer.

# Any image with Python 3.11 or newer as `python3`, and its `venv` module.
ARG BASE=python:3.11-slim-bookworm
# If this is not empty, the build installs packages only from docker/wheels (see `make wheels`).
ARG OFFLINE=


FROM ${BASE} AS tools
RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:${PATH} PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /source
COPY pyproject.toml constraints.txt docker/install.py ./

FROM tools AS packages
# The build of torch: `cpu`, or `cuda` for a GPU learner. The CUDA wheels include the libraries.
ARG DEVICE=cpu
# A comma-separated list of extras from pyproject.toml, such as s3,mujoco.
ARG EXTRAS=s3
ARG OFFLINE
RUN --mount=type=bind,source=docker/wheels,target=/wheels python install.py "${DEVICE}" "${EXTRAS}"

FROM tools AS weights-packages
ARG OFFLINE
RUN --mount=type=bind,source=docker/wheels,target=/wheels python install.py weights

# Pronk is installed last, so that changing its code doesn't reinstall the dependencies.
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
# The module of an `env.id` like `module:name` can also be imported from this folder.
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
