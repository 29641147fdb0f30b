# make demo   build the program, and run a verified product (on the GPU if there is one)
# make test   build everything, and run the C++ and Python tests
# make lint   check formatting, lint, and check Python's types
# make nvcc   compile the example kernels with nvcc
# make packages   check that the CMake package and the wheel work outside the checkout
# make sanitize   run the C++ tests under ASan and UBSan, then those with threads under TSan
# make fuzz   fuzz each parser for FUZZ_SECONDS, with clang's libFuzzer
# Each first installs what is missing, and says so: see scripts/setup.sh.

PYTHON ?= python3
BUILD ?= build
JOBS ?= $(shell nproc)
FUZZ_SECONDS ?= 60
VENV := $(CURDIR)/.venv
export PYTHON
export PATH := $(VENV)/bin:$(PATH)

CONFIGURE = cmake -S . -G Ninja --log-level=WARNING -DKUKRI_NVRTC_PREFIX="$(VENV)"
# Without a GPU the demo runs on the emulator, which needs no NVRTC.
NVRTC_IF_GPU = $(if $(wildcard /dev/nvidiactl /dev/dxg),nvrtc)
THREADED_TESTS = jit_tests device_tests driver_tests emulator_tests c_tests

.PHONY: program demo test test-cpp test-python lint nvcc packages sanitize fuzz configure-all build-all clean

program:
	@scripts/setup.sh build $(NVRTC_IF_GPU)
	$(CONFIGURE) -B $(BUILD)
	cmake --build $(BUILD) -j $(JOBS) --target kukri

demo: program
	$(BUILD)/kukri gemm --m 512 --n 768 --k 1024 --dtype bf16

configure-all:
	@scripts/setup.sh build python nvrtc
	$(CONFIGURE) -B $(BUILD) -DKUKRI_PYTHON=ON -DPython_EXECUTABLE="$(VENV)/bin/python"

build-all: configure-all
	cmake --build $(BUILD) -j $(JOBS)

test: test-cpp test-python

test-cpp: build-all
	nice ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure --progress

test-python: build-all
	PYTHONPATH="$(abspath $(BUILD))/python" KUKRI_PROGRAM=$(BUILD)/kukri "$(VENV)/bin/python" -m pytest -q tests

lint: configure-all
	nice scripts/lint.sh $(BUILD) $(JOBS)

# Only a whole `nvcc -c` compiles a kernel's host stub. Any output fails: ptxas reports a serialised wgmma as "info".
nvcc:
	@scripts/setup.sh nvcc
	mkdir -p $(BUILD)/nvcc
	for example in examples/*.cu examples/tutorial/*.cu; do \
	  said=$$(nvcc -std=c++20 -gencode arch=compute_90a,code=sm_90a -Iinclude -c $$example \
	    -o $(BUILD)/nvcc/$$(basename $$example .cu).o 2>&1) && [ -z "$$said" ] || { echo "$$example: $$said"; exit 1; }; \
	done
	nvcc -std=c++20 -arch=sm_80 -DGENERATION=80 -Iinclude -c examples/gather_gemm.cu -o $(BUILD)/nvcc/sm80.o
	nvcc -std=c++20 -arch=sm_75 -DGENERATION=75 -Iinclude -c examples/gather_gemm.cu -o $(BUILD)/nvcc/sm75.o

packages: build-all
	scripts/check_packages.sh $(BUILD)

sanitize:
	@scripts/setup.sh build nvrtc
	$(CONFIGURE) -B $(BUILD)/asan -DKUKRI_SANITIZE=address,undefined
	cmake --build $(BUILD)/asan -j $(JOBS)
	ctest --test-dir $(BUILD)/asan -j $(JOBS) --output-on-failure --progress
	$(CONFIGURE) -B $(BUILD)/tsan -DKUKRI_SANITIZE=thread
	cmake --build $(BUILD)/tsan -j $(JOBS) --target $(THREADED_TESTS)
	for program in $(THREADED_TESTS); do \
	  $(BUILD)/tsan/$$program --gtest_brief=1 --gtest_filter='-*AMillionCalls*' || exit; \
	done

# A finding stops the run, and is left in $(BUILD)/fuzz for its program to replay.
fuzz:
	@scripts/setup.sh build fuzzer
	$(CONFIGURE) -B $(BUILD)/fuzz -DCMAKE_CXX_COMPILER=clang++ -DKUKRI_SANITIZE=address,undefined,fuzzer-no-link
	cmake --build $(BUILD)/fuzz -j $(JOBS) --target fuzzers
	cd $(BUILD)/fuzz && for program in *_fuzz; do \
	  mkdir -p corpus/$$program && \
	  ./$$program -max_total_time=$(FUZZ_SECONDS) -timeout=10 -verbosity=0 -print_final_stats=1 corpus/$$program || exit; \
	done

clean:
	rm -rf $(BUILD)
