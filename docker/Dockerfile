# The three services' images. From the repository's root:
#
#   docker build -f docker/Dockerfile --target actor -t pronk-actor .
#
# The other targets are `learner`, `weights`, and `actor-slim`, which is an actor without torch. They
# are in one file so that they share their large layers.

# Any image with Python 3.11 or newer as `python3`, and its `venv` module.
ARG BASE=python:3.11-slim-bookworm
# If this is not empty, the build installs packages only from docker/wheels (see `make wheels`).
ARG OFFLINE=


FROM ${BASE} AS tools
RUN python3 -m venv /opt/venv
ENV PATH=/opt/venv/bin:${PATH}
WORKDIR /source
COPY pyproject.toml constraints.txt docker/install.py ./

FROM tools AS packages
# A comma-separated list of extras from pyproject.toml, such as s3,mujoco.
ARG EXTRAS=s3
ARG OFFLINE
RUN --mount=type=bind,source=docker/wheels,target=/wheels python install.py packages "${EXTRAS}"

FROM tools AS weights-packages
ARG OFFLINE
RUN --mount=type=bind,source=docker/wheels,target=/wheels python install.py weights

# Pronk is installed last, so that changing its code doesn't reinstall the dependencies.
FROM tools AS pronk
COPY README.md ./
COPY pronk pronk
COPY services services
COPY deploy/helm deploy/helm
ARG OFFLINE
RUN --mount=type=bind,source=docker/wheels,target=/wheels python install.py pronk


FROM ${BASE} AS runtime
RUN echo 'pronk:x:10001:10001::/tmp:/usr/sbin/nologin' >> /etc/passwd \
    && echo 'pronk:x:10001:' >> /etc/group
ENV PATH=/opt/venv/bin:${PATH} PYTHONUNBUFFERED=1 PYTHONFAULTHANDLER=1 PRONK_METRICS=0.0.0.0:9090
# OpenShift runs an image as a user that /etc/passwd lacks, and libraries ask for a home and a name.
ENV HOME=/tmp USER=pronk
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

FROM runtime AS without-torch
COPY --from=packages /opt/venv /opt/venv

FROM without-torch AS with-torch
# The build of torch: `cpu`, `cuda` or `cuda12`. The CUDA wheels include the libraries. An online
# build for CUDA also gets the compiler that `learner.compile` needs.
ARG DEVICE=cpu
ARG OFFLINE
USER root
COPY pyproject.toml constraints.txt docker/install.py /opt/install/
RUN --mount=type=bind,source=docker/wheels,target=/wheels \
    cd /opt/install && python install.py torch "${DEVICE}"
USER 10001:10001
# GKE mounts the driver under /usr/local/nvidia, and doesn't tell the loader.
ENV LD_LIBRARY_PATH=/usr/local/nvidia/lib64${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} \
    PATH=${PATH}:/usr/local/nvidia/bin NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM with-torch AS learner
COPY --from=pronk /opt/pronk /opt/venv
ENV PRONK_LISTEN=0.0.0.0:50051
EXPOSE 50051
ENTRYPOINT ["pronk-learner"]

FROM without-torch AS actor-slim
COPY --from=pronk /opt/pronk /opt/venv
ENTRYPOINT ["pronk-actor"]

FROM with-torch AS actor
COPY --from=pronk /opt/pronk /opt/venv
ENTRYPOINT ["pronk-actor"]
