#!/bin/sh
# Puts ffmpeg on the PATH, from Debian's packages, unless it is there already.
set -eu
command -v ffmpeg > /dev/null && exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get > /dev/null; then
  echo "The media tests need ffmpeg on the PATH. Install it with your package manager." >&2
  exit 1
fi

export DEBIAN_FRONTEND=noninteractive
install() { apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 ffmpeg > /dev/null; }
install 2> /dev/null || { apt-get update -qq && install; }
