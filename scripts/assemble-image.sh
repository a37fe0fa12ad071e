#!/bin/sh
# Moves a built checkout into the folder that the image ships, without what no pod uses.
# Pods that bring their own image copy that folder at each start, so its size is start-up time.
set -eu
target=$1

npm prune --no-save --omit=dev --ignore-scripts --no-audit --no-fund
mkdir -p "$target/lib"
mv package.json LICENSE bin dist node_modules "$target"
cd "$target"

platform=$(node -p 'process.platform + "/" + process.arch')
for build in node_modules/onnxruntime-node/bin/*/*/*; do
  case $build in */"$platform") ;; *) rm -r "$build" ;; esac
done
rm -rf node_modules/.bin node_modules/@types
find dist node_modules -type f \( -name '*.map' -o -name '*.d.ts' -o -name '*.d.mts' -o -name '*.d.cts' \) -exec rm {} +

# Links, which `cp -L` follows. Some builds of Node.js keep libraries beside them.
ln -s "$(command -v node)" bin/node
find /usr/local/lib -maxdepth 1 -name '*.so*' -exec ln -s {} lib/ ';'
