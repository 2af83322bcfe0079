PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
PEERS := .venv-peers
# The uv that the lock file names, which then installs everything else.
UV_VERSION = $(shell sed -n '/^name = "uv"$$/{n;s/[^0-9.]//gp;}' uv.lock)
# Quoted for the shell, so that any file name passes through as it is.
DATA_ARGUMENT = $(if $(value DATA),'$(subst ','\'',$(value DATA))')

.PHONY: train setup test test-slow lint ui serve bench

train: $(READY)
	@$(BIN)/vae-tf train $(subst '~/,~/',$(DATA_ARGUMENT)) $(ARGS)

setup: $(READY)

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadgroup $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest -m slow $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

ui: $(READY)
	@$(BIN)/vae-tf ui $(ARGS)

serve: $(READY)
	@$(BIN)/vae-tf serve latest $(ARGS)

bench: $(READY) $(PEERS)/.ready
	$(BIN)/python -m benchmarks $(ARGS)

$(READY): pyproject.toml uv.lock
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 14) or sys.exit("vae-tf needs Python 3.11 to 3.13; name one with PYTHON=...")'
	test -x $(BIN)/uv || { $(PYTHON) -m venv .venv && $(BIN)/python -m pip install --quiet uv==$(UV_VERSION); }
	$(BIN)/uv sync --quiet --frozen --compile-bytecode --python $(BIN)/python
	@touch $@

# The peers get an environment of their own, so that PyTorch and TensorFlow share no process.
$(PEERS)/.ready: pyproject.toml
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet 'pip>=25.1'
	$(PEERS)/bin/python -m pip install --quiet --group peers
	@touch $@
