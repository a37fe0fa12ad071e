#!/bin/sh
# Installs the MinIO server from conda-forge into .cache/tools/minio.
set -eu
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.cache/tools/minio"
[ -x "$prefix/bin/minio" ] && exit 0
command -v micromamba >/dev/null || { echo "Installing MinIO needs micromamba on the PATH." >&2; exit 1; }
micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge minio-server
