#!/bin/sh
# Makes slide shows of very different lengths, for when no videos are at hand.
# Usage: make-videos.sh JPEG_FOLDER OUTPUT_FOLDER [SECONDS...]
set -eu
photos=$1
output=$2
shift 2
[ $# -gt 0 ] || set -- 2 10 60 300

mkdir -p "$output"
slides=$(mktemp -d)
trap 'rm -r "$slides"' EXIT
# Each photo, in the order of their names, is shown for two seconds.
find "$photos/" -iname '*.jp*g' | LC_ALL=C sort | head -n 20 | {
  number=0
  while read -r photo; do
    ffmpeg -nostdin -loglevel error -i "$photo" -pix_fmt rgb24 \
      -vf scale=480:360:force_original_aspect_ratio=increase,crop=480:360,setsar=1 "$slides/$number.ppm"
    number=$((number + 1))
  done
}
for seconds in "$@"; do
  ffmpeg -nostdin -loglevel error -y -loop 1 -framerate 1/2 -i "$slides/%d.ppm" -vf format=yuv420p,fps=24 \
    -t "$seconds" -c:v libx264 -preset ultrafast "$output/${seconds}s.mp4"
done
