import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { tempDir } from "../support/jobs.ts";
import { exampleData, pythonLines, runExample } from "../support/models/examples.ts";

/** Mean differences in levels: of the output from Python's, and of Python's from the photo. */
const REFERENCE = `
import json, sys
from pathlib import Path
import numpy as np, onnxruntime
from PIL import Image

photos, model, out = map(Path, sys.argv[1:])
session = onnxruntime.InferenceSession(model)
for path in photos.iterdir():
    image = Image.open(path).convert("RGB")
    image = image.resize([side * 320 // min(image.size) for side in image.size], Image.BILINEAR)
    left, top = ((side - 320) // 2 for side in image.size)
    photo = np.asarray(image.crop((left, top, left + 320, top + 320)), np.float32)
    normal = (photo / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    expected = session.run(None, {"pixel_values": normal.transpose(2, 0, 1)[None].astype(np.float32)})[0][0]
    written = np.asarray(Image.open(out / f"{path.stem}.jpg"), np.float32)
    error, change = (float(abs(image - expected).mean()) for image in (written, photo))
    print(json.dumps({"name": path.name, "error": error, "change": change}))
`;

test("each photo comes out as a JPEG of what the model makes of it", async () => {
  const { model, photos } = exampleData();
  const [spotlight, out] = [join(model, "spotlight.onnx"), join(tempDir(), "out")];
  await runExample("image-to-image/job.yaml", {
    "photos.read.path": photos,
    "spotlight.mapBatches.with.model": spotlight,
    "save.write.path": out,
  });

  const names = readdirSync(photos).map((name) => name.replace(".png", ".jpg"));
  const written = readdirSync(out).filter((name) => !name.startsWith("_"));
  expect(written.sort()).toEqual(names.sort());
  const rows = pythonLines<{ error: number; change: number }>("-c", REFERENCE, photos, spotlight, out);
  expect(rows.filter(({ error, change }) => !(error < 4 && change > 15))).toEqual([]);
});
