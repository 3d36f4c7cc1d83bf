PYTHON ?= python3
VENV ?= .venv
DOCKER ?= docker
# A prefix for each image's name, such as registry.example.com/team
REGISTRY ?=
PREFIX := $(if $(REGISTRY),$(REGISTRY:/=)/)
# Extra flags for `docker build`, such as --build-arg OFFLINE=1
BUILD_FLAGS ?=
# The service that gets an image for CUDA: learner, or actor for actors.device=cuda
CUDA_SERVICE ?= learner
# The Python that `make gpu-check` uses. Name your own if it has Pronk's dependencies and GPU_TOOLS.
GPU_VENV ?= .venv-gpu
GPU_PYTHON ?= $(GPU_VENV)/bin/python
GPU_TOOLS := hypothesis pytest pytest-timeout pytest-xdist
GPU_WHEELS ?= gpu-wheels
# Extra flags for `make gpu-check`, such as --out FOLDER
GPU_CHECK_FLAGS ?=
# The prefix of the cluster suite's images
TEST_REGISTRY ?= localhost
TEST_IMAGES := pronk-actor pronk-learner pronk-weights corridor-actor
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' pronk/__init__.py)
PYTEST := $(VENV)/bin/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test test-slow test-long test-floors test-cluster test-kind test-slurm gpu-check gpu-rehearsal
.PHONY: test-images gpu-wheels lint protos manifests reference release version images cuda-image cuda12-image wheels constraints

demo: $(VENV)/.runs  ## Train CartPole
	$(VENV)/bin/pronk train cartpole

test: lint  ## Lint, type-check and test
	$(VENV)/bin/python -m compileall -q pronk services tests/support  # Tests start many processes.
	$(PYTEST) -m 'not slow and not long'

test-slow: $(VENV)/.develops  ## Run the slow tests that `make test` leaves out
	$(PYTEST) -m slow

test-long: $(VENV)/.develops  ## Run the long tests that CI leaves out
	$(PYTEST) -m long

test-floors:  ## Train, evaluate, plot and export at the lowest version of each dependency
	$(PYTHON) scripts/check-floors

test-cluster: $(VENV)/.develops  ## Test on the cluster of TEST_KUBECONFIG; see docs/contributing.md
	$(if $(TEST_KUBECONFIG),,$(error name a cluster that tests may use: TEST_KUBECONFIG=FILE))
	$(VENV)/bin/pytest tests/cluster --kubeconfig=$(TEST_KUBECONFIG) --timeout=900 \
	  --numprocesses=2 --dist=loadfile -m 'not long' --registry=$(TEST_REGISTRY) $(PYTEST_FLAGS)

test-images:  ## Build the images that test-cluster needs, under TEST_REGISTRY
	$(MAKE) images REGISTRY=$(TEST_REGISTRY) VERSION=dev
	$(DOCKER) build --build-arg BASE=$(TEST_REGISTRY)/pronk-actor-slim:dev \
	  -t $(TEST_REGISTRY)/corridor-actor:dev examples/own-image

test-kind: test-images  ## Run test-cluster on a new kind cluster, and delete that afterwards
	set -e; kubeconfig=$$(mktemp); kind create cluster --name pronk-test --kubeconfig $$kubeconfig; \
	trap 'kind delete cluster --name pronk-test --kubeconfig $$kubeconfig' EXIT; \
	kind load docker-image --name pronk-test $(TEST_IMAGES:%=$(TEST_REGISTRY)/%:dev); \
	$(MAKE) test-cluster TEST_KUBECONFIG=$$kubeconfig

# Slurm resolves no name on a machine whose only address is 127.0.0.1, so loopback gets a second.
test-slurm: $(VENV)/.develops  ## Test the batch script on a Slurm of its own; see docs/contributing.md
	unshare --net --pid --kill-child --mount-proc setsid \
	  bash -c 'ip link set lo up && ip address add 127.0.0.2/8 dev lo && $(VENV)/bin/pytest tests/slurm $(PYTEST_FLAGS); exit'

gpu-check: $(if $(filter $(GPU_VENV)/%,$(GPU_PYTHON)),$(GPU_VENV)/.checks)  ## Test and measure a GPU; see docs/how-to/gpu.md
	$(GPU_PYTHON) -m benchmarks.gpu_check $(GPU_MODE) $(GPU_CHECK_FLAGS)

gpu-rehearsal: GPU_MODE := --rehearse
gpu-rehearsal: gpu-check  ## Run each step of gpu-check briefly, on the CPU

gpu-wheels: | $(GPU_VENV)/bin/pip  ## Download what gpu-check installs, so that it needs no network
	rm -f $(GPU_WHEELS)/*.whl
	$(GPU_VENV)/bin/pip wheel --quiet --constraint constraints.txt --wheel-dir $(GPU_WHEELS) \
	  . $(GPU_TOOLS)

lint: $(VENV)/.develops
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports
	$(VENV)/bin/buf lint
	$(VENV)/bin/buf breaking --against protos/released.binpb
	$(VENV)/bin/buf format --diff --exit-code
	scripts/generate-protos --check
	scripts/generate-reference --check

protos: $(VENV)/.develops  ## Write pronk/v1 from protos/
	scripts/generate-protos

manifests: $(VENV)/.develops  ## Write deploy/k8s from the chart
	scripts/generate-manifests

reference: $(VENV)/.develops  ## Write the tables of docs/reference/configuration.md
	scripts/generate-reference

release: lint  ## Record the protos and names that later versions must keep
	$(VENV)/bin/buf build --exclude-source-info --output protos/released.binpb
	$(VENV)/bin/python -m tests.compatibility.names

version:  ## Print the version
	@echo $(VERSION)

images:  ## Build the three services' images for CPUs, and an actor's without torch
	for service in actor actor-slim learner weights; do \
	  $(DOCKER) build -f docker/Dockerfile --target $$service $(BUILD_FLAGS) \
	    -t $(PREFIX)pronk-$$service:$(VERSION) . || exit; \
	done

cuda-image: DEVICE := cuda
cuda12-image: DEVICE := cuda12
cuda-image cuda12-image:  ## Build the learner's image for NVIDIA GPUs, with CUDA 13 or 12
	$(DOCKER) build -f docker/Dockerfile --target $(CUDA_SERVICE) --build-arg DEVICE=$(DEVICE) $(BUILD_FLAGS) \
	  -t $(PREFIX)pronk-$(CUDA_SERVICE):$(VERSION)-$(DEVICE) .

wheels: | $(VENV)/bin/pip  ## Fill docker/wheels for offline builds with this Python
	rm -f docker/wheels/*.whl
	$(VENV)/bin/pip wheel --quiet --constraint constraints.txt --wheel-dir docker/wheels \
	  '.[s3,data]' hatchling
	rm docker/wheels/pronk-*.whl

constraints: $(VENV)/.develops  ## Pin the versions that are installed now
	$(VENV)/bin/pip freeze --exclude-editable | sed 's/+.*//' > constraints.txt

$(sort $(VENV)/bin/pip $(GPU_VENV)/bin/pip):
	$(PYTHON) -m venv $(@:/bin/pip=)

$(GPU_VENV)/.checks: pyproject.toml constraints.txt $(wildcard $(GPU_WHEELS)/*.whl) | $(GPU_VENV)/bin/pip
	$(GPU_VENV)/bin/pip install --quiet \
	  $(if $(filter %.whl,$^),--no-index $(GPU_WHEELS)/*.whl,--constraint constraints.txt . $(GPU_TOOLS))
	touch $@

$(VENV)/.runs: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable .
	touch $@

$(VENV)/.develops: pyproject.toml constraints.txt | $(VENV)/bin/pip
	$(VENV)/bin/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ $(VENV)/.runs
