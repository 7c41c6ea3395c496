# Everything installs into .venv. PYTHON picks the interpreter, which must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
FUZZ_SECONDS ?= 210
SOURCE := pyproject.toml hatch_build.py $(shell find searchtrace -name __pycache__ -prune -o -type f -print)
# uv installs the libraries while searchtrace compiles. But it does not read pip's settings, so pip is tried after it.
install = $(BIN)/uv pip install --quiet --python .venv --reinstall-package searchtrace $1 || $(BIN)/pip install --quiet --no-compile $1
# Libraries are turned into bytecode as they are first imported, which is quicker than doing all of them.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo install test wheel lint bench fuzz notebooks docs

demo: .venv/with-base
	@$(BIN)/searchtrace demo --plot demo.png

# After an edit. Only what has changed is compiled again.
install: .venv/with-base

wheel: | $(BIN)/uv
	$(BIN)/pip install --quiet build
	$(BIN)/python -m build

test: .venv/with-dev
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

lint: .venv/with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	for script in searchtrace/present/page/scripts/*.js; do node --check $$script || exit; done

bench: .venv/with-dev
	$(BIN)/python benchmarks/run.py $(PARTS)

fuzz: .venv/with-dev .venv/with-fuzz
	$(BIN)/python tests/fuzz.py $(FUZZ_SECONDS)

notebooks: .venv/with-notebooks
	$(BIN)/jupyter lab notebooks

# The reference page and the README's figure
docs: .venv/with-base
	$(BIN)/python docs/make_reference.py > docs/reference.md
	$(BIN)/searchtrace analyze data/paths/geo/hystart.pcap.gz --plot docs/flow.png

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	-$(BIN)/pip install --quiet --disable-pip-version-check uv

# Not an editable install, which would run as plain Python
.venv/with-%: $(SOURCE) | $(BIN)/uv
	$(call install,'.$(if $(filter base,$*),,[$*])')
	@touch $@
