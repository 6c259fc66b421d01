# `make demo` and `make test` each do all their own set-up, into .venv.

PYTHON ?= python3
BIN := .venv/bin
PYTEST_OPTIONS ?= --numprocesses 2 --dist worksteal

.PHONY: demo test suite lint warm servers bounds soak install lock check-deploy

demo: .venv/installed
	$(BIN)/nextclick demo

test: .venv/installed-dev
	$(MAKE) --no-print-directory --jobs 4 bounds suite

# It begins while `bounds` is still at work, so that no core idles.
suite: warm servers lint
	$(BIN)/pytest $(PYTEST_OPTIONS) --ignore tests/soak -m 'not soak'

# Slow tests on real servers: several brokers, failovers, and long schedules of faults.
soak: .venv/installed-dev
	$(BIN)/pytest $(PYTEST_OPTIONS) --ignore tests/soak -m soak
	$(BIN)/pytest tests/soak

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiles our code and the models once, rather than in each process that the tests start.
warm: .venv/installed-dev
	$(BIN)/python -m compileall -q models streams
	$(BIN)/python deploy/warm.py

# Fetches Kafka, Redis and PostgreSQL while the models compile.
servers: .venv/installed-dev
	$(BIN)/nextclick stack run -- true

# The models' tests again with every index checked. numba would not tell that code from the usual in its cache.
bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/bounds-checked $(BIN)/pytest --quiet -m 'not soak' \
		tests/models tests/engine tests/rules/test_filters.py tests/methods/test_every_strategy.py

install: .venv/installed

# What the image installs, at the versions that the tests run with. Run it on Linux, with the image's Python.
lock: .venv/installed-dev
	python3.11 -m venv --clear build/lock
	$(BIN)/pip freeze --exclude nextclick >build/lock/tested
	build/lock/bin/pip install --quiet --no-compile --constraint build/lock/tested '.[registry]'
	build/lock/bin/pip freeze --exclude nextclick >deploy/requirements.lock
	rm -r build/lock

# Needs these four programs on PATH. `make test` checks the same files with what PyPI has.
check-deploy:
	docker-compose config --quiet
	hadolint deploy/Dockerfile
	kustomize build deploy/kubernetes >/dev/null
	promtool check rules deploy/alerts.yml
	promtool test rules tests/deploy/alerts.yml

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"nextclick needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	@touch $@ .venv/installed
