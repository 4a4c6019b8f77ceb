# Each target sets up all that it needs in a virtual environment. Rust, Python 3.11+ and make suffice.
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
FLOORS := $(abspath $(VENV))/floors
export VIRTUAL_ENV := $(abspath $(VENV))
export PYO3_PYTHON := $(BIN)/python
unexport CONDA_PREFIX

.PHONY: demo test test-floors lint bench develop develop-test

demo: develop
	$(BIN)/evoae-rs train digits

test: develop-test
	cargo test
	EVOAE_SIMD=avx2 cargo test --tests
	EVOAE_SIMD=baseline cargo test --tests
	$(BIN)/pytest

# The Python tests, with the oldest release that pyproject.toml allows of each dependency.
test-floors: $(BIN)/maturin
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(FLOORS)
	$(BIN)/uv pip install --python $(FLOORS) --resolution lowest-direct ".[onnx,excel,cluster,test]"
	$(FLOORS)/bin/pytest

lint: develop-test
	cargo fmt --all --check
	cargo clippy --workspace --all-targets --all-features -- -D warnings
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy

# make bench DATA=path/to/mnist
bench: $(BIN)/maturin
	$(BIN)/maturin develop --extras bench
	$(BIN)/python -m bench all --data $(or $(DATA),mnist)

develop: $(BIN)/maturin
	$(BIN)/maturin develop

develop-test: $(BIN)/maturin
	$(BIN)/maturin develop --extras onnx,excel,cluster,test

$(BIN)/maturin:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet "maturin>=1.9.4,<2"
