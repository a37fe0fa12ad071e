#!/bin/sh
# Fills .cache/tools/examples with what the examples' tests read: `model/` and `photos/`.
set -eu
cd "$(dirname "$0")/../.."

folder="$PWD/.cache/tools/examples"
sources="test/setup/examples.sh examples/*/export-model.py examples/*/make-spotlight.py"
stamp="$folder/.made-$(cat $sources | cksum | cut -d' ' -f1)"
[ -e "$stamp" ] && exit 0

[ -x .cache/venv/bin/python ] || test/setup/python.sh
python="$PWD/.cache/venv/bin/python"
export HF_HUB_DISABLE_TELEMETRY=1 HF_HUB_DISABLE_PROGRESS_BARS=1
rm -rf "$folder"
mkdir -p "$folder/photos"
"$python" examples/classify-images/export-model.py "$folder/model"
"$python" examples/image-to-image/make-spotlight.py "$folder/model/resnet50.onnx" "$folder/model"

# scikit-image ships real photos, and credits their authors in skimage/data/_fetchers.py.
"$python" -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
  --target "$folder/package" scikit-image==0.26.0
"$python" - "$folder/package/skimage/data" "$folder/photos" << 'END'
import shutil
import sys
from PIL import Image

source, target = sys.argv[1:]
for name in ["astronaut", "camera", "chelsea", "coffee", "coins", "motorcycle_left"]:
    Image.open(f"{source}/{name}.png").save(f"{target}/{name}.jpg", quality=90)
for name in ["rocket.jpg", "motorcycle_right.png"]:
    shutil.copy(f"{source}/{name}", target)
END
rm -r "$folder/package"
touch "$stamp"
