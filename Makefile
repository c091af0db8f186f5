# Needs Go, gcc and Python 3.10 or later. Everything else is fetched on first use.
#
#   make demo [PHOTO=file]   filter a photo, and compare the kernel with torch
#   make test                run the Go and Python tests; PYTEST_ARGS='-m "not packaging"' saves the slow ones
#   make test-gpu            the same, but a missing GPU fails instead of skipping
#   make peers               add the libraries that `gogpu bench` compares with, for a GPU with driver 580
#   make lint                run the formatters' checks, the linters and mypy
#   make notebooks [LABS=…]  run the labs on the GPU, and save their outputs
#   make wheel               leave a wheel in dist/
#   make module              rebuild the compiled core in place

PYTHON ?= python3
VENV ?= .venv
GOLANGCI_VERSION := v2.15.0

BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --disable-pip-version-check
TOOLCHAIN := $(BIN)/python pybind/gen/toolchain.py
# Outside the checkout, so that every clone shares one build of it.
GOLANGCI := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gogpu-build/golangci-lint-$(GOLANGCI_VERSION)/golangci-lint

.PHONY: module demo test test-gpu peers lint notebooks wheel clean
# Two pips must not write to one environment at once.
.NOTPARALLEL:

# Go's own cache knows best what is out of date.
module: $(VENV)/gogpu.stamp
	$(TOOLCHAIN) module python/gogpu/_core.abi3.so

demo: module $(VENV)/test.stamp
	$(BIN)/gogpu demo $(if $(PHOTO),"$(PHOTO)")

test: module $(VENV)/test.stamp
	$(TOOLCHAIN) run go test ./...
	$(BIN)/pytest $(PYTEST_ARGS)

test-gpu: export GOGPU_REQUIRE_GPU := 1
test-gpu: test

peers: module $(VENV)/peers.stamp

# mypy reads the stub that is written with the module.
lint: module $(VENV)/lint.stamp $(GOLANGCI)
	@unformatted=$$(gofmt -l gogpu kernels pybind) && test -z "$$unformatted" || { echo "run gofmt -w on:" $$unformatted; exit 1; }
	$(TOOLCHAIN) run $(GOLANGCI) run
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

notebooks: module $(VENV)/test.stamp
	$(BIN)/python notebooks/run.py $(LABS)

wheel: $(VENV)/build.stamp
	rm -f dist/gogpu-*.whl
	$(PIP) wheel --no-deps --no-build-isolation --wheel-dir dist .

clean:
	rm -rf build dist python/gogpu/_core.* python/*.egg-info

# pip reads dependency groups from version 25.1 on.
$(VENV)/pip.stamp:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 10) or sys.exit("gogpu needs Python 3.10 or later: pass PYTHON=...")'
	@$(PYTHON) pybind/gen/toolchain.py check
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(PIP) install --quiet 'pip>=25.1'
	@touch $@

$(patsubst %,$(VENV)/%.stamp,build test peers lint): $(VENV)/%.stamp: pyproject.toml | $(VENV)/pip.stamp
	$(PIP) install --group $*
	@touch $@

$(VENV)/gogpu.stamp: $(VENV)/build.stamp
	$(PIP) install --no-build-isolation --editable .
	@touch $@

$(GOLANGCI):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
