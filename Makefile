SHELL := bash
PYTHON ?= python3
BIN := .venv/bin
JOBS ?= 2
EXTRAS := ann,cluster,dicom,parquet,serve,video
SOURCES := pyproject.toml CMakeLists.txt $(shell find native -type f) src/firstsight/__init__.py
PACKAGE := $(SOURCES) $(shell find src -type f -not -name "*.pyc")
# Two processes share the cores, so no library's idle threads may spin. Many tests start the command,
# which should not compile itself each time.
test_with = PYTHONDONTWRITEBYTECODE= OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 $(1)/pytest --numprocesses $(JOBS) --dist worksteal

.PHONY: demo test lint test-sanitizers test-arm test-x86 test-timm test-oldest \
	test-real-programs test-windows build-macos wheel test-windows-wheel test-arm-wheel \
	test-installed lint-workflow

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
		--only-binary :all: --no-binary firstsight --editable ".[$(EXTRAS)]"
	build/tools/bin/uv pip install --quiet --python build/oldest/bin/python --group dev \
		--constraints <(build/tools/bin/uv pip freeze --exclude-editable --python build/oldest/bin/python)
	$(call test_with,build/oldest/bin) $(TESTS)

# For this Linux. The workflow builds those that are released.
wheel: build/tools
	rm -rf build/wheel dist/firstsight-*.whl
	build/tools/bin/pip wheel --quiet --no-deps --wheel-dir build/wheel .
	PATH="build/tools/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl
	build/tools/bin/abi3audit --strict dist/*.whl

# As users get it: from the wheel, and then from the last commit by its git URL.
INSTALLED := $(CURDIR)/build/installed/bin
define try_installed
	$(INSTALLED)/python tests/installed/main_job.py --features dinov2-small --size 56
	$(INSTALLED)/python tests/installed/long_jobs.py
	$(INSTALLED)/python tests/installed/extras.py ann cluster dicom parquet torch video
endef

test-installed: wheel | build/installed
	$(INSTALLED)/pip uninstall --quiet --yes firstsight
	$(INSTALLED)/pip install --quiet "$$(ls dist/*.whl)[$(EXTRAS),torch]"
	$(try_installed)
	$(INSTALLED)/pip uninstall --quiet --yes firstsight
	$(INSTALLED)/pip install --quiet "firstsight[$(EXTRAS),torch] @ git+file://$(CURDIR)@$$(git rev-parse HEAD)"
	$(try_installed)

build/installed:
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet "pip>=25.1"

lint-workflow: | build/actionlint
	build/actionlint/bin/actionlint

build/actionlint:
	$(conda_create) actionlint

build/tools: pyproject.toml
	$(PYTHON) -m venv $@
	$@/bin/pip install --quiet "pip>=25.1"
	$@/bin/pip install --quiet --group tools
	touch $@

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
	$(BIN)/pip install --quiet --group dev --group fine-tuning --editable ".[$(EXTRAS)]"
	touch $@ .venv/installed

# The native kernels alone. These need CMake, and what CONTRIBUTING.md lists.
define check_kernels
	cmake -S . -B build/$@ --log-level=WARNING -DCMAKE_BUILD_TYPE=RelWithDebInfo $(1)
	cmake --build build/$@ --parallel $(JOBS)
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
	cmake --build build/$@ --parallel $(JOBS)
	wine build/$@/check_kernels.exe

build-macos: build/tools
	cmake -S . -B build/$@-arm --log-level=WARNING $(call cross,Darwin,arm64,aarch64-macos) \
		-DARM_DOT=-mcpu=apple_m1 -DARM_I8MM=-mcpu=apple_m2
	cmake --build build/$@-arm --parallel $(JOBS)
	cmake -S . -B build/$@-intel --log-level=WARNING $(call cross,Darwin,x86_64,x86_64-macos)
	cmake --build build/$@-intel --parallel $(JOBS)

# The whole package on other systems: conda-forge's Python for that system, and PyPI's wheels.
PYTHON_VERSION = $(shell $(PYTHON) -c "import sysconfig; print(sysconfig.get_python_version())")
conda_create = micromamba create --quiet --yes --prefix $(CURDIR)/$@ --channel conda-forge
# The arguments are the system's folder, the wheel's platform, and CMake's flags.
cross_wheel = rm -f $(1)/*.whl && _PYTHON_HOST_PLATFORM=$(2) CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) \
	build/tools/bin/pip wheel --quiet --no-deps --no-build-isolation --wheel-dir $(1) . \
	-Cbuild-dir=$(1)/cmake -Cinstall.strip=false $(addprefix -Ccmake.args=,$(3))
# The arguments are the wheel's platform, the folder of packages, and what to install there.
cross_install = build/tools/bin/uv pip install --quiet --python build/tools/bin/python --only-binary :all: \
	--reinstall-package firstsight --python-platform $(1) --target $(2) $(3)

WINDOWS := $(CURDIR)/build/windows
# Wine's C and OpenMP libraries lack functions that NumPy and FAISS call, so use those beside Python.
WINE := WINEPREFIX=$(WINDOWS)/wine WINEDEBUG=-all WINEDLLOVERRIDES="ucrtbase,vcomp140=n,b;winedbg.exe=d" wine

build/windows/python: | build/tools
	CONDA_OVERRIDE_WIN=10 $(conda_create) --platform win-64 python=$(PYTHON_VERSION)
	rm -rf $@/lib  # where micromamba puts pip. To Windows, it has the same name as Lib.
	$(WINE) winecfg -v win10
	build/tools/bin/python -m ziglang cc -target x86_64-windows-gnu -shared tests/installed/bcryptprimitives.c \
		-ladvapi32 -o $(WINDOWS)/wine/drive_c/windows/system32/bcryptprimitives.dll

build/windows/installed: $(PACKAGE) | build/tools build/windows/python
	$(call cross_wheel,build/windows,win_amd64,$(call cross,Windows,AMD64,x86_64-windows-gnu) \
		-DPython_INCLUDE_DIR=$(WINDOWS)/python/include \
		-DPython_LIBRARY=$(WINDOWS)/python/libs/python$(subst .,,$(PYTHON_VERSION)).lib \
		-DNB_SUFFIX=.pyd) -Cwheel.py-api=
	$(call cross_install,windows,build/windows/python/Lib/site-packages, \
		"$$(ls build/windows/*.whl)[$(EXTRAS)]" httpx hypothesis pandas playwright pytest pytest-xdist)
	touch $@

# The backbones come from this machine's cache, or are downloaded into it.
WINDOWS_PYTHON := HF_HOME="Z:$(or $(HF_HOME),$(HOME)/.cache/huggingface)" $(WINE) $(WINDOWS)/python/python.exe
TESTS_OF_FILES := tests/test_durability.py tests/test_production_line.py tests/test_clips.py \
	tests/model/test_storage.py tests/labelling/test_table.py tests/labelling/test_journal.py \
	tests/cli/test_commands.py::test_a_closed_pipe_is_no_traceback

test-windows-wheel: build/windows/installed
	cd $(WINDOWS) && $(WINDOWS_PYTHON) -m firstsight demo --force
	$(WINDOWS_PYTHON) tests/installed/main_job.py --features dinov2-small --size 56
	$(WINDOWS_PYTHON) tests/installed/long_jobs.py
	$(WINDOWS_PYTHON) -m pytest $(or $(TESTS),$(TESTS_OF_FILES))

build/arm/python:
	CONDA_OVERRIDE_GLIBC=2.28 $(conda_create) --platform linux-aarch64 python=$(PYTHON_VERSION)
	cp tests/installed/emulated-python $@/bin

ARM := $(CURDIR)/build/arm

build/arm/installed: $(PACKAGE) | build/tools build/arm/python
	$(call cross_wheel,build/arm,linux_aarch64,-DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
		-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DPython_INCLUDE_DIR=$(ARM)/python/include/python$(PYTHON_VERSION))
	$(call cross_install,aarch64-manylinux_2_28,build/arm/python/lib/python$(PYTHON_VERSION)/site-packages, \
		build/arm/*.whl)
	touch $@

test-arm-wheel: build/arm/installed
	$(ARM)/python/bin/emulated-python tests/installed/main_job.py --features dinov2-small --size 28
