PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := $(BIN)/python -m pytest -q
SOURCES := $(shell find csrc cmake -name '*.cpp' -o -name '*.h')
BUILT_FROM := pyproject.toml CMakeLists.txt $(SOURCES)
# Which part of the longer suites to run, as I/N.
SHARD ?= 0/1
export RAILKERN_DATA ?= $(abspath $(wildcard ../shared/data))

.PHONY: setup test test-rest demo lint format wheel docs figures test-package test-isas \
	test-sanitized test-gpu-machine gpu bench

setup: $(VENV)/.developing

$(VENV)/.tools:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q scikit-build-core pybind11 cmake ninja build
	touch $@

INSTALL := PATH="$(abspath $(BIN)):$$PATH" $(BIN)/pip install -q --no-build-isolation \
	--config-settings 'build-dir=build/{cache_tag}'

# railkern and what it needs to run, which is all that the demo takes.
$(VENV)/.installed: $(VENV)/.tools $(BUILT_FROM)
	$(INSTALL) -e . --config-settings cmake.define.RAILKERN_WERROR=OFF
	touch $@

$(VENV)/.developing: $(VENV)/.tools $(BUILT_FROM)
	$(INSTALL) -e '.[dev]' --config-settings cmake.define.RAILKERN_WERROR=ON
	$(BIN)/pip install -q --no-deps easyfsl==1.5.0
	touch $(VENV)/.installed $@

test: setup
	OMP_NUM_THREADS=1 $(PYTEST) -n auto --dist worksteal $(SELECT)

# What `test` leaves out: the slowest compilers and exporters, installs, and Triton's sweeps.
test-rest: setup
	OMP_NUM_THREADS=1 $(PYTEST) -n auto --dist worksteal --cases rest --shard $(SHARD)

# All on simulated data. The model never sees the faults that it is scored on. The last query is a
# fault that has no example.
demo: $(VENV)/.installed
	$(BIN)/railkern groups hst --groups 4 --plot demo/map.png
	$(BIN)/railkern train hst --out demo/hst.safetensors --force
	$(BIN)/railkern evaluate demo/hst.safetensors hst --shots 5 --plot demo/confusion.png
	$(BIN)/railkern simulate --out demo/examples --classes normal --runs 4 --force
	$(BIN)/railkern simulate --out demo/examples --classes vertical --runs 2 --seconds 20 --force
	$(BIN)/railkern simulate --out demo/queries --classes normal,vertical,air_spring_1 --seed 1 --force
	cd demo && $(abspath $(BIN))/railkern diagnose --examples examples --model hst.safetensors \
		queries/normal queries/vertical* queries/air* --plot verdicts.png

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(SOURCES)

format: setup
	$(BIN)/ruff check -q --fix-only
	$(BIN)/ruff format -q
	$(BIN)/clang-format -i $(SOURCES)

# The sdist, and from it a wheel with every instruction set.
BUILD_PORTABLE := $(BIN)/python -m build -C cmake.define.RAILKERN_PORTABLE=ON
wheel: $(VENV)/.tools
	$(BUILD_PORTABLE) --outdir dist

# Any broken link or reference is an error.
docs: setup
	$(BIN)/sphinx-build -q --fail-on-warning --fresh-env -d build/doctrees docs build/docs

figures: setup
	$(BIN)/python -m docs.figures

# That wheel again, but from Clang and without a warning, since `setup` has tried GCC.
CLANG ?= clang++-16
PORTABLE := build/portable
test-package: setup
	rm -rf $(PORTABLE)
	CXX=$(CLANG) $(BUILD_PORTABLE) -q -C cmake.define.RAILKERN_WERROR=ON --outdir $(PORTABLE)
	BIN=$(abspath $(BIN)) bash tests/check_package.sh $(PORTABLE)

# `test` runs the widest kernels that the processor has; this runs that wheel's narrower ones.
KERNEL_TESTS := tests/ops tests/nn -m 'not slow' -k 'not reference and not triton' --shard $(SHARD)
ON_WHEEL := $(BIN)/python tests/run_installed.py $(PORTABLE)/site
test-isas: test-package
	ATEN_CPU_CAPABILITY=default $(ON_WHEEL) baseline $(KERNEL_TESTS)
	! grep -qsw avx2 /proc/cpuinfo || ATEN_CPU_CAPABILITY=avx2 $(ON_WHEEL) avx2 $(KERNEL_TESTS)

test-sanitized: setup
	$(BIN)/cmake -S . -B build/sanitized -DRAILKERN_SANITIZE=ON --log-level=WARNING \
		-DPython_EXECUTABLE=$(abspath $(BIN))/python -Dpybind11_DIR=$$($(BIN)/pybind11-config --cmakedir)
	$(BIN)/cmake --build build/sanitized -j $$(nproc)
	LD_PRELOAD="$$($(CXX) -print-file-name=libasan.so) $$($(CXX) -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 $(BIN)/python tests/run_sanitized.py build/sanitized $(KERNEL_TESTS)

# The versions on the machine that `gpu` is for. Triton 3.6's interpreter needs an older NumPy.
PYTHON_3_12 ?= python3.12
GPU_MACHINE := build/gpu-machine
$(GPU_MACHINE)/.installed:
	$(PYTHON_3_12) -m venv $(GPU_MACHINE)
	$(GPU_MACHINE)/bin/pip install -q torch==2.11.0 triton==3.6.0 'numpy<2.4' pytest-benchmark \
		scipy safetensors tqdm scikit-build-core pybind11
	touch $@

# With those, compiles the kernels for an H100, launches them and rehearses `gpu`.
test-gpu-machine: $(GPU_MACHINE)/.installed
	$(GPU_MACHINE)/bin/python -m pytest -q --cases all tests/gpu/test_triton_compiles.py \
		tests/gpu/test_launches.py -k 'sm_90 or float64 or driver'
	$(GPU_MACHINE)/bin/python -m bench.gpu --rehearse --out build/rehearsal

# With the current Python and no network. docs/gpu.md describes the stages.
RESULTS ?= build/gpu
gpu:
	python3 -m bench.gpu --out $(RESULTS) $(STAGES)

# Numba holds NumPy back a release, so the two stay out of the tests' environment.
WITH_NUMBA := build/numba
bench: setup
	test -d $(WITH_NUMBA) || $(BIN)/pip install -q --target $(WITH_NUMBA) numba
	PYTHONPATH=$(WITH_NUMBA) $(PYTEST) bench
