# Each target sets up its own virtual environment, and does so again when pyproject.toml changes.
#
#   make demo [EDGES=file.csv] [DEVICE=cpu]   reduce a graph's edges, on the GPU if there is one
#   make test [SHARE=1] [SEED=n]              lint, types, the manual and tests; needs g++ but no GPU
#   make docs                                 build the manual into build/docs
#   make test-gpu                             the tests on a real GPU; needs a CUDA 13 driver
#   make test-versions                        the CPU tests on old and new torch, JAX and Numba
#   make bench [ARGS="'sorted zipf'"]         time shoal beside its peers

.PHONY: demo test lint docs test-gpu test-versions test-oldest test-newest upgrade-newest bench

# $(call first_python,COMMANDS) is the first of them that runs Python 3.11 or later.
first_python = $(shell for python in $(1); do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
	&& echo $$python && break; done)
PYTHON ?= $(call first_python,python3 python3.14 python3.13 python3.12 python3.11)
OLDEST_PYTHON ?= $(call first_python,python3.11 python3.12 python3)
NEWEST_PYTHON ?= $(call first_python,python3.14 python3.13 python3.12 python3)
# The lower bounds in pyproject.toml, as exact requirements.
OLDEST := $(shell grep -oE '"(numpy|numba|llvmlite|torch|jax)>=[0-9.]+' pyproject.toml | tr '>' = | tr -d '"')
BIN := .venv/bin
CODE := src tests benchmarks examples docs
COMMA := ,
# The share of each test's cases that `make test` runs.
SHARE := 0.1
PYTEST := pytest -n auto --dist worksteal --share $(SHARE) $(SEED:%=--seed %)

# The major version of CUDA that the driver supports; empty without a GPU.
ifneq ($(DEVICE),cpu)
CUDA := $(shell nvidia-smi -L >/dev/null 2>&1 \
	&& nvidia-smi | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p' | head -n 1)
endif

# PyPI's torch is built for CUDA 13, so an older driver gets CuPy.
ifeq ($(CUDA),)
DEMO := cpu
else ifeq ($(CUDA),12)
DEMO := cu12
else ifeq ($(shell test $(CUDA) -ge 13 && echo yes),yes)
DEMO := cu13
else
DEMO := too-old
endif
EXTRAS_cu12 := [cupy-cu12]
EXTRAS_cu13 := [cu13,torch]
BENCH := $(if $(filter cu13,$(DEMO)),bench-cu13,bench)

# $(call install,FOLDER,[EXTRAS],OPTIONS) leaves an environment that already exists in place.
define install
	@test -x $(1)/bin/pip || $(or $(PYTHON),$(error Python 3.11 or later is needed)) -m venv $(1)
	$(1)/bin/python -m pip install $(3) --editable ".$(2)"
	@touch $@
endef

demo: .venv-demo/installed-$(DEMO)
	@.venv-demo/bin/python examples/demo.py $(if $(EDGES),"$(EDGES)") $(DEVICE:%=--device %) $(ARGS)

test: .venv/installed-test
	@$(MAKE) --no-print-directory --jobs 2 lint docs
	@command -v g++ >/dev/null || { echo "The tests need g++, to emulate a GPU." >&2; exit 1; }
	$(BIN)/$(PYTEST)

lint: .venv/installed-test
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy src benchmarks examples docs
	$(BIN)/lint-imports --no-cache
	find src tests \( -name '*.cuh' -o -name '*.cpp' -o -name '*.h' \) \
		-exec $(BIN)/clang-format --dry-run --Werror {} +

# A warning, such as one of a broken link, fails the build.
docs: .venv/installed-test
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env docs build/docs

test-gpu: .venv/installed-cupy-cu13
	$(BIN)/pytest --backends cuda

test-versions: test-oldest test-newest

test-oldest test-newest: test-%: .venv-%/installed
	.venv-$*/bin/pip list | grep -iE '^(numpy|numba|llvmlite|torch|jax) '
	.venv-$*/bin/$(PYTEST) --backends cpu $(ARGS)

bench: .venv/installed-$(BENCH)
	$(BIN)/python -m benchmarks $(DEVICE:%=--device %) $(ARGS)

# Most modules of these packages are never imported, so bytecode is written on first use.
unexport PYTHONDONTWRITEBYTECODE
.venv/installed-test: pyproject.toml
	$(call install,.venv,[test],--no-compile)

.venv/installed-%: pyproject.toml
	$(call install,.venv,[test$(COMMA)$*])

.venv-oldest/installed: PYTHON = $(OLDEST_PYTHON)
.venv-oldest/installed: pyproject.toml
	$(call install,.venv-oldest,[suite],--no-compile $(OLDEST))

.venv-newest/installed: PYTHON = $(NEWEST_PYTHON)
.venv-newest/installed: pyproject.toml
	$(call install,.venv-newest,[suite],--no-compile)

# The upgrade ignores the upper bounds, so that a new release is tested before they are raised.
test-newest: upgrade-newest
upgrade-newest: .venv-newest/installed
	.venv-newest/bin/pip install --no-compile --upgrade torch jax numba

.venv-demo/installed-too-old:
	$(error The NVIDIA driver supports only CUDA $(CUDA). Update it, or pass DEVICE=cpu)

.venv-demo/installed-%: pyproject.toml
	$(call install,.venv-demo,$(EXTRAS_$*))
