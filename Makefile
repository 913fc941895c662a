PYTHON ?= python3
BIN := .venv/bin
# Many tests mostly wait, so there are more workers than cores.
JOBS ?= $(shell n=$$(nproc); echo $$((n < 4 ? 2 * n : 8)))

.PHONY: example test lint bench

example: .venv/core
	$(BIN)/bubblet run examples/sum/sum.py examples/sum/*.in

test: .venv/test
	$(BIN)/pytest -n $(JOBS) --dist worksteal

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every contender runs under the Python that bubblewrap's view has, and so does bubblet itself.
bench: build/bench/ready
	build/bench/bin/python -m benchmarks

build/bench/ready: pyproject.toml
	/usr/bin/python3 -m venv build/bench
	build/bench/bin/pip install --quiet --editable '.[bench]'
	touch $@

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test .venv/lint: .venv/core
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@
