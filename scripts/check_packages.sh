#!/usr/bin/env bash
# Installs the CMake package and a wheel, and runs a product with each from outside the checkout.
# `make packages` sets up for it. Usage: scripts/check_packages.sh BUILD_FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD build=$(realpath "$1") scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

cmake --install "$build" --prefix "$scratch/prefix" >/dev/null
cmake -S examples/cmake_project -B "$scratch/project" -G Ninja -DCMAKE_PREFIX_PATH="$scratch/prefix" >/dev/null
cmake --build "$scratch/project"
(cd "$scratch" && project/products && project/from_cublas)

# As a subdirectory, what can differ is configuring, include paths and generated files. The library's other
# sources have just been compiled, so they are left out.
mkdir "$scratch/parent"
cp examples/products.cpp "$scratch/parent"
cat >"$scratch/parent/CMakeLists.txt" <<EOF
cmake_minimum_required(VERSION 3.25)
project(parent LANGUAGES CXX)
add_subdirectory("$checkout" kukri)
add_executable(products products.cpp)
target_link_libraries(products PRIVATE kukri::kukri)
EOF
cmake -S "$scratch/parent" -B "$scratch/parent/build" -G Ninja >/dev/null
ninja -C "$scratch/parent/build" CMakeFiles/products.dir/products.cpp.o \
  kukri/CMakeFiles/kukri_jit.dir/embedded_headers.cpp.o

# The wheel is built in the same folder, so that the library is not compiled again. Its settings must not
# stay there, and the next `make` configures afresh.
trap 'rm -rf "$scratch" "$build/CMakeCache.txt"' EXIT
python -m pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$scratch" \
  -Cbuild-dir="$build" -Ccmake.define.KUKRI_NVRTC_PREFIX="$checkout/.venv" .
cd "$scratch"
if [ -n "$(find . -maxdepth 1 -name '*.whl' -size +10000000c)" ]; then
  echo "The wheel is over 10 MB." >&2
  exit 1
fi
python -m pip install --quiet --no-index --no-compile --target site ./*.whl
export PYTHONPATH=$scratch/site
site/bin/kukri gemm --m 64 --n 48 --k 32
python -c 'import kukri.torch'
