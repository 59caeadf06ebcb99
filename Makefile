SHELL := bash
PYTHON ?= python3
BIN := .venv/bin
SOURCES := pyproject.toml CMakeLists.txt $(shell find native -type f)
# Two processes share the cores, so no library's idle threads may spin. Many tests start the command,
# which should not compile itself each time.
test_with = PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(1)/pytest --numprocesses 2 --dist worksteal

.PHONY: demo test lint test-sanitizers test-arm test-x86 test-timm test-oldest \
	test-real-programs test-windows build-macos wheel

demo: .venv/installed
	$(BIN)/firstsight demo --force

test: .venv/installed-for-tests
	$(call test_with,$(BIN))

# The pages in Firefox, and the table of labels in LibreOffice. CONTRIBUTING.md lists what they need.
test-real-programs: .venv/installed-for-tests
	$(BIN)/pip install --quiet --group real-programs
	$(BIN)/pytest tests/real_programs/firefox.py tests/real_programs/libreoffice.py

# PyTorch takes gigabytes, so it gets an environment of its own.
test-timm:
	$(PYTHON) -m venv build/timm
	build/timm/bin/pip install --quiet "pip>=25.1"
	build/timm/bin/pip install --quiet --group dev ".[torch]"
	build/timm/bin/pytest tests/features/test_timm.py

# Every dependency at the lowest version that pyproject.toml allows.
test-oldest: build/tools
	$(PYTHON) -m venv --clear build/oldest
	build/tools/bin/uv pip install --quiet --python build/oldest/bin/python --resolution lowest-direct \
		--only-binary :all: --no-binary firstsight --editable ".[ann,cluster,dicom,parquet,serve,video]"
	build/tools/bin/uv pip install --quiet --python build/oldest/bin/python --group dev \
		--constraints <(build/tools/bin/uv pip freeze --exclude-editable --python build/oldest/bin/python)
	$(call test_with,build/oldest/bin)

# For this Linux. The workflow builds those that are released.
wheel: build/tools
	rm -rf build/wheel
	build/tools/bin/pip wheel --quiet --no-deps --wheel-dir build/wheel .
	PATH="build/tools/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl
	build/tools/bin/abi3audit --strict dist/*.whl

build/tools:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet "pip>=25.1"
	$@/bin/pip install --quiet --group tools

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
	$(BIN)/pip install --quiet --group dev --group fine-tuning --editable ".[ann,cluster,dicom,parquet,serve,video]"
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

# Zig carries Clang, and the C and C++ libraries of other systems.
cross = -DCMAKE_SYSTEM_NAME=$(1) -DCMAKE_SYSTEM_PROCESSOR=$(2) -DCMAKE_BUILD_TYPE=Release \
	-DCMAKE_CXX_COMPILER="$(CURDIR)/build/tools/bin/python;-m;ziglang;c++;-target;$(3)"

test-windows: build/tools
	cmake -S . -B build/$@ --log-level=WARNING $(call cross,Windows,AMD64,x86_64-windows-gnu)
	cmake --build build/$@ --parallel 2
	wine build/$@/check_kernels.exe

build-macos: build/tools
	cmake -S . -B build/$@-arm --log-level=WARNING $(call cross,Darwin,arm64,aarch64-macos) \
		-DARM_DOT=-mcpu=apple_m1 -DARM_I8MM=-mcpu=apple_m2
	cmake --build build/$@-arm --parallel 2
	cmake -S . -B build/$@-intel --log-level=WARNING $(call cross,Darwin,x86_64,x86_64-macos)
	cmake --build build/$@-intel --parallel 2
