#!/bin/sh
# Makes .cache/venv, the Python that tests and lint use, from requirements.txt. PYTHON picks the interpreter.
set -eu
cd "$(dirname "$0")/../.."

venv=.cache/venv
requirements=test/setup/requirements.txt
is_current() { cmp -s "$requirements" "$venv/requirements.txt" && [ -x "$venv/bin/python" ]; }
is_current && exit 0

# Test files that run side by side may each call this.
mkdir -p .cache
exec 9> .cache/venv.lock
if command -v flock > /dev/null; then flock 9; fi
is_current && exit 0

python=${PYTHON:-python3}
if ! "$python" -c 'import sys, ensurepip; sys.exit(sys.version_info < (3, 11))' 2> /dev/null; then
  echo "The tests need Python 3.11 or later with venv (Debian: python3-venv). Set PYTHON to its path." >&2
  exit 1
fi

echo "Installing Python packages into $venv"
"$venv/bin/python" -m pip --version > /dev/null 2>&1 || "$python" -m venv --clear "$venv"
"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$requirements"
cp "$requirements" "$venv/requirements.txt"
