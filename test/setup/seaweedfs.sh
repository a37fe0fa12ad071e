#!/bin/sh
# Installs SeaweedFS from conda-forge into .cache/tools/seaweedfs.
set -eu
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.cache/tools/seaweedfs"
[ -x "$prefix/bin/weed" ] && exit 0
command -v micromamba >/dev/null || { echo "Installing SeaweedFS needs micromamba on the PATH." >&2; exit 1; }
micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge seaweedfs
