# Everything installs into .venv. PYTHON picks the interpreter, which must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
FUZZ_SECONDS ?= 210
INSTALL ?= $(BIN)/pip install --quiet --no-compile --disable-pip-version-check
COMPILED := $(foreach part,model reading/capture reading/tcp rules sender path present network,$(wildcard searchtrace/$(part)/*.py))
# Libraries are turned into bytecode as they are first imported, which is quicker than doing all of them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint bench fuzz notebooks docs

demo: .venv/with-base
	@$(BIN)/searchtrace demo

test: .venv/with-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/with-base
	@$(BIN)/python -m compileall -q searchtrace
	$(BIN)/python benchmarks/run.py $(PARTS)

fuzz: .venv/with-dev .venv/with-fuzz
	$(BIN)/python tests/fuzz.py $(FUZZ_SECONDS)

notebooks: .venv/with-notebooks
	$(BIN)/jupyter lab notebooks

# The reference page and the README's figure
docs: .venv/with-base
	$(BIN)/python docs/make_reference.py > docs/reference.md
	$(BIN)/searchtrace demo --plot docs/flow.png

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

# Installing also compiles the inner loops that have changed, if there is a C compiler.
.venv/with-%: pyproject.toml compile_core.py compile_rules.py $(COMPILED) | $(BIN)/pip
	$(INSTALL) --editable '.$(if $(filter base,$*),,[$*])'
	@touch $@
