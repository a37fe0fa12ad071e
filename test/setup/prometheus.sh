#!/bin/sh
# Puts Debian's prometheus and promtool in .cache/tools/prometheus/bin.
# The package is unpacked, not installed, so that no system service is started.
set -eu
prefix="$(cd "$(dirname "$0")/../.." && pwd)/.cache/tools/prometheus"
[ -x "$prefix/bin/prometheus" ] && [ -x "$prefix/bin/promtool" ] && exit 0

mkdir -p "$prefix/bin"
if command -v prometheus >/dev/null && command -v promtool >/dev/null; then
  ln -sf "$(command -v prometheus)" "$(command -v promtool)" "$prefix/bin/"
  exit 0
fi
command -v apt-get >/dev/null || { echo "Put prometheus and promtool on the PATH." >&2; exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download prometheus; }
download 2>/dev/null || { apt-get -qq update && download; }
dpkg -x ./*.deb .
mv usr/bin/prometheus usr/bin/promtool "$prefix/bin/"
