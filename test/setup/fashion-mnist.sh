#!/bin/sh
# Puts the files of Debian's dataset-fashion-mnist into .cache/tools/fashion-mnist.
set -eu
cd "$(dirname "$0")/../.."

folder="$PWD/.cache/tools/fashion-mnist"
installed=/usr/share/datasets/fashion-mnist
[ -e "$folder/train-labels-idx1-ubyte.gz" ] && exit 0
mkdir -p .cache/tools
if [ -d "$installed" ]; then
  ln -sfn "$installed" "$folder"
  exit 0
fi
command -v apt-get > /dev/null || { echo "Put Fashion-MNIST's train-*.gz files into $folder." >&2; exit 1; }

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
download() { apt-get -qq -o APT::Sandbox::User="$(id -un)" download dataset-fashion-mnist; }
download 2> /dev/null || { apt-get -qq update && download; }
dpkg -x ./*.deb .
rm -rf "$folder"
mv ".$installed" "$folder"
