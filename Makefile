# The system's build of python3's version, if it can make a venv. One from pyenv takes a third more time.
PYTHON ?= $(shell system=/usr/bin/$$(python3 -c 'import sys; print("python%d.%d" % sys.version_info[:2])'); \
	$$system -c 'import ensurepip' 2>/dev/null && echo $$system || echo python3)
unexport PYTHONDONTWRITEBYTECODE
BIN := .venv/bin
# Many tests mostly wait, so there are more workers than cores.
JOBS ?= $(shell n=$$(nproc); echo $$((n < 7 ? n + 2 : 8)))
LOWEST_TESTS ?= tests/service/test_client.py tests/service/test_connections.py tests/service/api/test_guard.py \
	tests/service/api/test_bodies.py tests/scoring/test_rows.py tests/lab/observer/test_view.py \
	tests/lab/analysis/test_command.py tests/lab/models/test_models.py
# Two of conda-forge's. Each runs bubblet, with the other as the programs' interpreter.
# The first is the oldest that we allow, and was built against old kernel headers.
PYTHONS ?= 3.11.0 3.15
PYTHONS_TESTS ?= tests/running/test_differential.py tests/scoring/test_testing.py tests/agents/test_scripts.py \
	tests/release/test_python.py tests/running/test_leading_imports.py tests/grading/test_prompts.py \
	tests/confinement/test_server_power.py
# Debian 12's toolchains are older than most users'. These are conda-forge's, with TypeScript from npm.
NEW_TOOLCHAINS ?= gcc=16 gxx=16 openjdk=25 nodejs=26 go-nocgo=1.26
NEW_TYPESCRIPT ?= 7
TOOLCHAINS_TESTS ?= $(addprefix tests/running/test_,caches.py field_cases.py languages.py projects.py runner.py) \
	tests/grading/test_assignments.py

.PHONY: example test test-languages test-lowest test-pythons test-toolchains lint bench compatibility

example: .venv/core
	$(BIN)/bubblet run examples/sum/sum.py examples/sum/*.in

test: .venv/test
	-$(BIN)/bubblet precompile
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

test-pythons: $(PYTHONS:%=build/python-%/ready)
	$(call test-pair,$(firstword $(PYTHONS)),$(lastword $(PYTHONS)))
	$(call test-pair,$(lastword $(PYTHONS)),$(firstword $(PYTHONS)))

define test-pair
build/python-$1/venv/bin/bubblet audit --python build/python-$2/bin/python
build/python-$1/venv/bin/pytest -n 2 --dist worksteal --python=build/python-$2/bin/python $(PYTHONS_TESTS)
endef

build/python-%/ready: pyproject.toml
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge python=$* pip
	$(@D)/bin/pip install --quiet numpy
	$(@D)/bin/python -m venv --system-site-packages $(@D)/venv
	$(@D)/venv/bin/pip install --quiet --editable . pytest pytest-timeout pytest-xdist hypothesis
	touch $@

test-toolchains: .venv/test build/new-toolchains/ready build/java-8/ready
	PATH="$(CURDIR)/build/java-8/bin:$$PATH" $(BIN)/pytest tests/running/test_runner.py -k 'self_test and java'
	PATH="$(CURDIR)/build/new-toolchains/bin:$$PATH"; $(BIN)/bubblet precompile && $(BIN)/bubblet audit \
		&& $(BIN)/pytest -n 2 --dist worksteal $(TOOLCHAINS_TESTS)

build/new-toolchains/ready: Makefile
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge $(NEW_TOOLCHAINS)
	PATH="$(CURDIR)/$(@D)/bin:$$PATH"; npm install --silent --global --prefix $(@D) typescript@$(NEW_TYPESCRIPT)
	touch $@

build/java-8/ready:
	rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge openjdk=8
	touch $@

lint: .venv/test .venv/lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Every contender runs under the Python that bubblewrap's view has, and so does bubblet itself.
bench: build/bench/ready
	build/bench/bin/python -m benchmarks

# CPython's and numpy's own tests, outside the sandbox and inside. It needs root.
compatibility: .venv/core
	$(BIN)/python -m benchmarks.compatibility

build/bench/ready: pyproject.toml
	/usr/bin/python3 -m venv build/bench
	build/bench/bin/pip install --quiet --editable '.[bench]'
	touch $@

.venv/bin/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip uninstall --quiet --yes setuptools 2>/dev/null  # its .pth file slows every start of Python 3.11

.venv/core: pyproject.toml | .venv/bin/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/test .venv/lint: .venv/core
	$(BIN)/pip install --quiet --editable '.[$(@F)]'
	touch $@
