# `make demo` and `make test` set everything up first. See docs/development.md for the other targets.
PYTHON ?= python3
BIN := .venv/bin
JOBS := $(shell nproc)
SOURCES = $(shell git ls-files --cached --others --exclude-standard '*.h' '*.cpp' '*.cuh' '*.cu')

.PHONY: install tools demo test conformance gpu-tests engine-tests wheels lint format clean

install: .venv/ready
	@echo "Building plugsmith. The first time, this takes several minutes."
	rm -f dist/plugsmith-*.whl
	$(BIN)/pip wheel --quiet --no-build-isolation --no-deps --wheel-dir dist \
	  -Cbuild-dir=build -Ccmake.define.PLUGSMITH_TESTS=ON .
	$(BIN)/pip install --quiet --no-deps --force-reinstall dist/plugsmith-*.whl

.venv/ready: requirements-dev.txt scripts/install-packages
	scripts/install-packages build
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --upgrade pip
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@

# In one go, since apt cannot run twice at once.
tools: | .venv/ready
	scripts/install-packages tools

# Real TensorRT, for the tests. Each release needs a folder of its own.
TENSORRT := .venv/tensorrt/rtx-1.7.1.116 .venv/tensorrt/lean-10.16.1.11 .venv/tensorrt/lean-11.4.0.106
.venv/tensorrt/%: | .venv/ready
	flavour=$(word 1,$(subst -, ,$*)) version=$(word 2,$(subst -, ,$*)); \
	$(BIN)/pip install --quiet --no-deps --upgrade --target $@.partial \
	  tensorrt-$$flavour-cu13-libs==$$version tensorrt-$$flavour-cu13-bindings==$$version
	mv $@.partial $@

# PyTorch brings its own CUDA libraries, so only the exporters' tests see it.
TORCH := .venv/torch
TORCH_TESTS := $(wildcard tests/test_torch*.py) $(wildcard ops/*/tests/test_export*.py)
$(TORCH): requirements-torch.txt | .venv/ready
	rm -rf $@ $@.partial
	$(BIN)/pip install --quiet --no-compile --target $@.partial -r requirements-torch.txt -c requirements-dev.txt
	mv $@.partial $@

demo: install
	$(BIN)/python examples/demo.py out

test: install $(TENSORRT) $(TORCH) tools
	cmake --build build --target unit_tests --parallel $(JOBS)
	ctest --test-dir build --output-on-failure --no-tests=error --parallel $(JOBS)
	$(BIN)/pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(addprefix --ignore ,$(TORCH_TESTS))
	PYTHONPATH="$(CURDIR)/$(TORCH)" $(BIN)/pytest --numprocesses $(JOBS) $(TORCH_TESTS)

conformance: install $(TENSORRT)
	$(BIN)/python tests/conformance.py --write-docs

gpu-tests: install
	cmake --build build --target gpu_tests --parallel $(JOBS)
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/gpu-tests

engine-tests: install
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/engine-tests

wheels: .venv/ready
	scripts/install-packages wheels
	$(BIN)/pip install --quiet auditwheel patchelf
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/build-wheels x86_64 aarch64
	$(BIN)/pytest tests/wheels

lint: install tools
	clang-format --dry-run --Werror $(SOURCES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	nice -n 19 $(BIN)/python scripts/tidy.py  # Beside the tests, it takes the time that they leave.

format: .venv/ready
	clang-format -i $(SOURCES)
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

clean:
	rm -rf .venv build dist out
