# make demo   build the program, and run a verified product (on the GPU if there is one)
# make test   build everything, and run the C++ and Python tests
# make lint   check formatting, lint, and check Python's types
# make nvcc   compile the examples of kernels built ahead of time
# make packages   check that the CMake package and the wheel work outside the checkout
# Each first installs what is missing, and says so: see scripts/setup.sh.

PYTHON ?= python3
BUILD ?= build
JOBS ?= $(shell nproc)
VENV := $(CURDIR)/.venv
export PYTHON
export PATH := $(VENV)/bin:$(PATH)

CONFIGURE = cmake -S . -B $(BUILD) -G Ninja --log-level=WARNING -DKUKRI_NVRTC_PREFIX="$(VENV)"
# Without a GPU the demo runs on the emulator, which needs no NVRTC.
NVRTC_IF_GPU = $(if $(wildcard /dev/nvidiactl /dev/dxg),nvrtc)

.PHONY: program demo test lint nvcc packages configure-all clean

program:
	@scripts/setup.sh build $(NVRTC_IF_GPU)
	$(CONFIGURE)
	cmake --build $(BUILD) -j $(JOBS) --target kukri

demo: program
	$(BUILD)/kukri gemm --m 512 --n 768 --k 1024 --dtype bf16

configure-all:
	@scripts/setup.sh build python nvrtc
	$(CONFIGURE) -DKUKRI_PYTHON=ON -DPython_EXECUTABLE="$(VENV)/bin/python"

test: configure-all
	cmake --build $(BUILD) -j $(JOBS)
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --progress
	PYTHONPATH="$(abspath $(BUILD))/python" KUKRI_PROGRAM=$(BUILD)/kukri "$(VENV)/bin/python" -m pytest -q tests

lint: configure-all
	scripts/lint.sh $(BUILD) $(JOBS)

nvcc:
	@scripts/setup.sh nvcc
	mkdir -p $(BUILD)/nvcc
	for example in examples/*.cu; do \
	  nvcc -std=c++20 -gencode arch=compute_90a,code=sm_90a -Iinclude -c $$example \
	    -o $(BUILD)/nvcc/$$(basename $$example .cu).o || exit; \
	done
	nvcc -std=c++20 -arch=sm_80 -DGENERATION=80 -Iinclude -c examples/gather_gemm.cu -o $(BUILD)/nvcc/sm80.o
	nvcc -std=c++20 -arch=sm_75 -DGENERATION=75 -Iinclude -c examples/gather_gemm.cu -o $(BUILD)/nvcc/sm75.o

packages: configure-all
	cmake --build $(BUILD) -j $(JOBS)
	scripts/check_packages.sh $(BUILD)

clean:
	rm -rf $(BUILD)
