"""The same classification as job.yaml, as a plain loop over Pillow and ONNX Runtime.

    python reference.py PHOTOS MODEL_FOLDER

It prints a line of JSON for each photo: pip install numpy onnxruntime pillow
"""

import json
import os
import sys
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import numpy.typing as npt
import onnxruntime
from PIL import Image, ImageOps

BATCH = 32
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
STD = np.array([0.229, 0.224, 0.225], np.float32)


def load(path: Path) -> npt.NDArray[np.float32]:
    image = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    width, height = (side * 256 // min(image.size) for side in image.size)
    left, top = (width - 224) // 2, (height - 224) // 2
    image = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + 224, top + 224))
    pixels = (np.asarray(image, np.float32) / 255 - MEAN) / STD
    return np.asarray(pixels.transpose(2, 0, 1), np.float32)


def main(photos: Path, model: Path) -> None:
    session = onnxruntime.InferenceSession(str(model / "resnet50.onnx"))
    names = json.loads((model / "labels.json").read_text())
    paths = sorted(path for path in photos.rglob("*") if path.is_file())
    for start in range(0, len(paths), BATCH):
        batch = paths[start : start + BATCH]
        (logits,) = session.run(None, {"pixel_values": np.stack([load(path) for path in batch])})
        for path, row in zip(batch, logits):
            score = 1 / np.exp(row - row.max()).sum()
            print(json.dumps({"path": str(path), "label": names[row.argmax()], "score": float(score)}))


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
