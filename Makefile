# Needs Python 3.11+ and make. Everything else is installed into .venv on first use.
PYTHON ?= python3
JOBS ?= 4
BIN := .venv/bin
INSTALLED := .venv/.installed

# Or each of the many processes that the tests start compiles the code again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench constraints

demo: $(INSTALLED)
	$(BIN)/runyard demo $(ARGS)

NODE_MODULES := $(if $(shell command -v npm),node_modules/.installed)

test: $(INSTALLED)-dev $(NODE_MODULES)
	$(BIN)/pytest -q -n $(JOBS) --dist worksteal $(ARGS)
	@if [ "$$CI" = true ] || $(BIN)/python -m tests.support.postgres; then \
		set -x; $(BIN)/pytest -q -n $(JOBS) --dist worksteal --database postgres $(ARGS); \
	else \
		echo "Postgres is not installed (no initdb found), so the tests ran on SQLite only."; \
	fi

lint: $(INSTALLED)-dev $(NODE_MODULES)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	npx --no-install biome ci

bench: $(INSTALLED)-dev
	$(BIN)/python -m bench $(ARGS)

constraints: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --quiet \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed: set PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv

INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	@touch $@

$(INSTALLED)-dev: pyproject.toml constraints.txt client/pyproject.toml | $(BIN)/uv
	$(INSTALL) --editable '.[dev]' --editable client
	@touch $@ $(INSTALLED)

node_modules/.installed: package.json
	npm install --no-audit --no-fund --no-package-lock
	@touch $@
