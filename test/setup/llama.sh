#!/bin/sh
# Installs llama.cpp's server from conda-forge into .cache/tools/llama, with a small chat model for it.
set -eu
cd "$(dirname "$0")/../.."

prefix="$PWD/.cache/tools/llama"
[ -e "$prefix/chat.gguf" ] && exit 0
command -v micromamba > /dev/null || { echo "Installing llama.cpp needs micromamba on the PATH." >&2; exit 1; }

[ -x "$prefix/bin/llama-server" ] ||
  micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge 'llama.cpp=9222=cpu*'
[ -x .cache/venv/bin/python ] || test/setup/python.sh
.cache/venv/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile --upgrade \
  --target "$prefix/converter" gguf==0.19.0
PYTHONPATH="$prefix/converter" HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_PROGRESS_BARS=1 \
  .cache/venv/bin/python test/setup/smollm-to-gguf.py "$prefix/chat.partial"
mv "$prefix/chat.partial" "$prefix/chat.gguf"
