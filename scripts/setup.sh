#!/usr/bin/env bash
# Installs what the Makefile's goals need and this machine lacks, and says so first: system packages
# through the package manager, everything else into .venv.
# Usage: scripts/setup.sh STEP...   Steps: build, nvrtc, nvcc, fuzzer, python.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
cxx=${CXX:-c++}
PATH=$PATH:$PWD/.venv/bin

say() { echo "kukri setup: $*" >&2; }
has() { command -v "$1" >/dev/null; }
has_header() { echo "#include <$1>" | "$cxx" -std=c++20 -x c++ -E - >/dev/null 2>&1; }

# Each argument names one package as apt, dnf and pacman do: "libfmt-dev fmt-devel fmt".
install_system() {
  local column install root=() packages
  if has apt-get; then
    column=1 install=(env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends)
  elif has dnf; then
    column=2 install=(dnf install -y)
  elif has pacman; then
    column=3 install=(pacman -S --needed --noconfirm)
  else
    say "found no apt-get, dnf or pacman. Please install: $(printf '%s\n' "$@" | cut -d' ' -f3 | xargs)"
    return 1
  fi
  mapfile -t packages < <(printf '%s\n' "$@" | cut -d' ' -f$column)
  [ "$(id -u)" = 0 ] || root=(sudo)
  say "installing system packages: ${packages[*]}"
  if has apt-get; then "${root[@]}" apt-get update -qq; fi
  "${root[@]}" "${install[@]}" "${packages[@]}"
}

install_python() {
  if [ ! -x .venv/bin/pip ]; then
    "$python" -c 'import ensurepip' 2>/dev/null || install_system "python3-venv python3 python"
    say "creating .venv with $python"
    "$python" -m venv .venv
  fi
  say "installing into .venv: $*"
  .venv/bin/python -m pip install --quiet --no-compile "$@"
}

has_recent_cmake() {
  local version
  version=$(PATH=$PWD/.venv/bin:$PATH cmake --version 2>/dev/null | awk 'NR == 1 { print $3 }')
  printf '3.25\n%s\n' "$version" | sort --version-sort --check=quiet
}

setup_build() {
  local missing=()
  has "$cxx" || install_system "g++ gcc-c++ gcc"
  has_header boost/context/fiber.hpp || missing+=("libboost-context-dev boost-static boost")
  has_header fmt/format.h || missing+=("libfmt-dev fmt-devel fmt")
  has_header CLI/CLI.hpp || missing+=("libcli11-dev cli11-devel cli11")
  has_header nlohmann/json.hpp || missing+=("nlohmann-json3-dev json-devel nlohmann-json")
  has_header xxhash.h || missing+=("libxxhash-dev xxhash-devel xxhash")
  has_header gmock/gmock.h || missing+=("libgmock-dev gmock-devel gtest")
  if [ ${#missing[@]} -gt 0 ]; then
    install_system "${missing[@]}" || say "could not install them; CMake will download the libraries instead"
  fi
  has_recent_cmake || install_python 'cmake>=3.25'
  has ninja || install_python ninja
}

# Version 12.9 serves every GPU from Volta on, and every driver from CUDA 12 on.
setup_nvrtc() {
  local usable='libnvrtc-builtins\.so\.(12\.[6-9]|1[3-9]\.)' found
  found=$(ls {"${CUDA_HOME:-}",/usr/local/cuda*,/opt/cuda}/lib64 /usr/lib/*-linux-gnu \
    .venv/lib/python3*/site-packages/nvidia/cu*/lib 2>/dev/null || true)
  [ -n "${KUKRI_NVRTC:-}" ] || grep -Eq "$usable" <<<"$found" || install_python nvidia-cuda-nvrtc-cu12==12.9.86
}

setup_nvcc() {
  has nvcc && return
  install_python 'cuda-toolkit[nvcc,nvvm,crt,cudart,cccl]==13.0.2'
  # nvcc finds its other parts from the path that it is called by, so a link would not do.
  printf '#!/bin/sh\nexec "%s" "$@"\n' "$PWD"/.venv/lib/python3*/site-packages/nvidia/cu13/bin/nvcc >.venv/bin/nvcc
  chmod +x .venv/bin/nvcc
}

setup_fuzzer() {
  echo 'int LLVMFuzzerTestOneInput() { return 0; }' | clang -x c -fsanitize=fuzzer - -o /dev/null 2>/dev/null ||
    install_system "clang clang clang" "libclang-rt-dev compiler-rt compiler-rt"
}

setup_python() {
  local pins
  mapfile -t pins < <(grep -v '^#' scripts/requirements-dev.txt)
  .venv/bin/python -m pip install --quiet --no-index --no-deps --dry-run "${pins[@]}" >/dev/null 2>&1 ||
    install_python "${pins[@]}"
  .venv/bin/python -c 'import os, sysconfig; exit(not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' ||
    install_system "python3-dev python3-devel python"
}

for step in "$@"; do "setup_$step"; done
