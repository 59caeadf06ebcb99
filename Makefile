PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find native -type f)

.PHONY: demo test lint test-sanitizers test-arm test-x86 test-timm

demo: .venv/installed
	$(BIN)/firstsight demo --force

test: .venv/installed-for-tests
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# PyTorch takes gigabytes, so it gets an environment of its own.
test-timm:
	$(PYTHON) -m venv build/timm
	build/timm/bin/pip install --quiet "pip>=25.1"
	build/timm/bin/pip install --quiet --group dev ".[torch]"
	build/timm/bin/pytest tests/features/test_timm.py

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet "pip>=25.1"

.venv/installed: $(SOURCES) | .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: $(SOURCES) | .venv
	$(BIN)/pip install --quiet --group dev --editable ".[ann,cluster,parquet,serve]"
	touch $@ .venv/installed

# The native kernels alone. These need CMake, and what CONTRIBUTING.md lists.
define check_kernels
	cmake -S . -B build/$@ --log-level=WARNING -DCMAKE_BUILD_TYPE=RelWithDebInfo $(1)
	cmake --build build/$@ --parallel 2
	$(2) build/$@/check_kernels
endef
SANITIZE := -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all

test-sanitizers:
	$(call check_kernels,-DCMAKE_CXX_FLAGS_RELWITHDEBINFO="$(SANITIZE)")

test-arm:
	$(call check_kernels,-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_EXE_LINKER_FLAGS=-static,qemu-aarch64)

test-x86:
	$(call check_kernels,-DEMULATE_X86=ON -DCMAKE_CXX_FLAGS_RELWITHDEBINFO=-O1)
