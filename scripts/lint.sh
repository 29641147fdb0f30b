#!/usr/bin/env bash
# Checks formatting and includes, lints C++ and Python, and checks Python's types. `make lint` sets up for it.
# Usage: scripts/lint.sh BUILD_FOLDER JOBS
set -euo pipefail
cd "$(dirname "$0")/.."
build=$1 jobs=$2

sources() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

sources '*.hpp' '*.cpp' '*.cu' '*.h' '*.c' | xargs -0 clang-format --dry-run --Werror
scripts/check_includes.py
ruff format --check .
ruff check .
mypy
# Headers are checked where they are included. GCC's options that clang lacks are no fault.
sources '*.cpp' | xargs -0 -n 1 -P "$jobs" clang-tidy -p "$build" --quiet \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-ignored-optimization-argument
