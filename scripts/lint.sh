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
# Sources and headers are checked in the build's units, which include them. GCC's options that clang lacks are no fault.
grep -oP '"file": "\K[^"]+' "$build/compile_commands.json" | grep -vE 'nanobind|_deps/|embedded_headers' | sort -u |
  xargs -d '\n' -n 1 -P "$jobs" clang-tidy -p "$build" --config-file .clang-tidy --quiet \
  --extra-arg=-Wno-unknown-warning-option --extra-arg=-Wno-ignored-optimization-argument
