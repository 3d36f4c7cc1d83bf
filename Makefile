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
VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' pronk/__init__.py)
PYTEST := $(VENV)/bin/pytest --numprocesses=logical --maxprocesses=4 --dist=loadfile
export PATH := $(abspath $(VENV))/bin:$(PATH)

.PHONY: demo test test-slow test-floors test-cluster gpu-check gpu-rehearsal gpu-wheels lint protos
.PHONY: manifests reference release images cuda-image cuda12-image wheels constraints

demo: $(VENV)/.runs  ## Train CartPole
	$(VENV)/bin/pronk train cartpole

test: lint  ## Lint, type-check and test
	$(PYTEST) -m 'not slow'

test-slow: $(VENV)/.develops  ## Run the slow tests that `make test` leaves out
	$(PYTEST) -m slow

test-floors:  ## Train, evaluate, plot and export at the lowest version of each dependency
	$(PYTHON) scripts/check-floors

test-cluster: $(VENV)/.develops  ## Test on the cluster of TEST_KUBECONFIG; see docs/contributing.md
	$(if $(TEST_KUBECONFIG),,$(error name a cluster that tests may use: TEST_KUBECONFIG=FILE))
	$(VENV)/bin/pytest tests/cluster --kubeconfig=$(TEST_KUBECONFIG) --timeout=900 $(PYTEST_FLAGS)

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
	  '.[s3]' hatchling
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
