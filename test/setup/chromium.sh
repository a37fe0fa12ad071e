#!/bin/sh
# Installs Debian's Chromium, unless CHROMIUM names a browser or one is on the PATH.
set -eu
command -v "${CHROMIUM:-chromium}" >/dev/null && exit 0
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
  echo "Install Chromium, or set CHROMIUM to the path of a Chrome." >&2
  exit 1
fi

export DEBIAN_FRONTEND=noninteractive
# Without recommends, nothing here brings a system service.
install() { apt-get -qq -o DPkg::Lock::Timeout=300 install -y --no-install-recommends chromium >/dev/null; }
install 2>/dev/null || { apt-get -qq update && install; }
