PYTHON ?= python3
BIN := .venv/bin
# Many tests mostly wait, so there are more workers than cores.
JOBS ?= $(shell n=$$(nproc); echo $$((n < 4 ? 2 * n : 8)))
LOWEST_TESTS ?= tests/service/test_client.py tests/service/test_connections.py tests/service/api/test_guard.py \
	tests/scoring/test_rows.py tests/lab/observer/test_view.py tests/lab/analysis/test_command.py

.PHONY: example test test-languages test-lowest lint bench

example: .venv/core
	$(BIN)/bubblet run examples/sum/sum.py examples/sum/*.in

test: .venv/test
	$(BIN)/pytest -n $(JOBS) --dist worksteal

# With the toolchains that are too large for CI: ghc, ocaml-nox, fp-compiler and Kotlin.
test-languages: .venv/test
	BUBBLET_TEST_LARGE_LANGUAGES=1 CI=true $(BIN)/pytest tests/running/test_languages.py tests/running/test_runner.py -k language

# The tests that lean most on libraries, with each library at the lowest version that we allow.
# The MCP and Inspect packages are left out, since they demand newer versions of the others.
test-lowest: build/lowest/ready
	build/lowest/bin/pytest -n $(JOBS) --dist loadfile $(LOWEST_TESTS)

build/lowest/ready: pyproject.toml
	$(PYTHON) -m venv --clear build/lowest
	$(PYTHON) -m tests.lowest >build/lowest/constraints.txt
	build/lowest/bin/pip install --quiet --constraint build/lowest/constraints.txt \
		--editable '.[parquet,pool,lab]' pytest pytest-timeout pytest-xdist hypothesis playwright
	touch $@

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
