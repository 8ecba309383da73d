# torch 2.13 has no build for a newer Python.
PYTHON ?= python$(shell cat .python-version)
VENV = $(CURDIR)/.venv
BIN = $(VENV)/bin
NATIVE = $(shell find csrc examples -name '*.h' -o -name '*.cpp' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test lint format bench native gpu-check test-cpp test-install test-asan

demo: native
	$(BIN)/pydenoise demo --overwrite

test: native
	$(BIN)/pytest -q $(ARGS)

lint: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)

format: $(VENV)/ready
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(NATIVE)

bench: native
	$(BIN)/pip install -q -r bench/requirements.txt
	$(BIN)/python -m bench $(ARGS)

$(VENV)/ready: requirements-dev.txt pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -r requirements-dev.txt
	touch $@

# An editable install, with the CUDA kernels as host loops too. If there is nvcc, it builds for
# one architecture, whose PTX runs on every later one.
native: $(VENV)/installed
$(VENV)/installed: $(VENV)/ready CMakeLists.txt $(filter csrc/%,$(NATIVE))
	PATH="$(BIN):$$PATH" CUDAARCHS=75 CMAKE_ARGS=-DPYDENOISE_EMULATE_CUDA=ON \
	  $(BIN)/pip install -q --no-build-isolation -e ".[all]"
	touch $@

# Needs no network: only cmake, nvcc, and a Python with torch, pybind11, pytest and the
# package's dependencies. That is python3, unless PYTHON is given.
gpu-check:
	scripts/gpu-check

test-cpp:
	scripts/test-cpp

test-install:
	scripts/test-install

test-asan: native
	scripts/test-asan
