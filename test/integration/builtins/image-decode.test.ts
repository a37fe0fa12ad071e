import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { PYTHON } from "../../support/jobs.ts";
import { openBuiltin } from "../../support/models/builtins.ts";

const FILES = [
  "rgb.jpg",
  "progressive.jpg",
  "grey.jpg",
  "cmyk.jpg",
  "stray-bytes.jpg",
  "small.jpg",
  ...[2, 3, 4, 5, 6, 7, 8].map((tag) => `turned-${tag}.jpg`),

  "rgb.png",
  "rgba.png",
  "grey.png",
  "grey-alpha.png",
  "palette.png",
  "turned-6.png",
  "rgb.webp",
  "rgb.gif",
  "rgb.tiff",
];

const SETTINGS = {
  whole: {},
  fill: { width: 50, height: 40, fit: "fill" },
  crop: { width: 56, height: 56, cropFraction: 0.875, filter: "bicubic" },
};

const PILLOW = `
import sys
from pathlib import Path
import numpy as np
from PIL import Image, ImageOps

y, x = np.mgrid[:151, :203]
waves = np.stack([np.sin(x / 3 + y / 20), np.sin(y / 4), np.sign(np.sin(x * y / 900))], -1)
picture = Image.fromarray((128 + 100 * waves).astype(np.uint8))
modes = {"grey": "L", "grey-alpha": "LA", "cmyk": "CMYK", "rgba": "RGBA", "palette": "P"}
for name in sys.argv[2:]:
    path = Path(sys.argv[1], name)
    image = picture.convert(modes.get(path.stem, "RGB"))
    if image.mode in ("LA", "RGBA"): image.putalpha(100)
    if path.stem == "small": image = image.crop((0, 0, 17, 31))
    options = {"quality": 90} if path.suffix == ".jpg" else {}
    if path.stem.startswith("turned"):
        options["exif"] = Image.Exif()
        options["exif"][0x0112] = int(path.stem[-1])
    image.save(path, progressive=path.stem == "progressive", **options)
    if path.stem == "stray-bytes": path.write_bytes(path.read_bytes().replace(b"\\xff\\xda", b"\\0\\0\\xff\\xda", 1))

    whole = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    width, height = (side * 64 // min(whole.size) for side in whole.size)
    left, top = (width - 56) // 2, (height - 56) // 2
    crop = whole.resize((width, height), Image.BICUBIC).crop((left, top, left + 56, top + 56))
    for setting, result in {"whole": whole, "fill": whole.resize((50, 40), Image.BILINEAR), "crop": crop}.items():
        Path(f"{path}.{setting}").write_bytes(result.tobytes())
`;

const folder = mkdtempSync(join(tmpdir(), "headrace-images-"));
beforeAll(() => void execFileSync(PYTHON, ["-c", PILLOW, folder, ...FILES]));
afterAll(() => rmSync(folder, { recursive: true }));

test.each(FILES)("%s comes out as Pillow's pixels", async (name) => {
  for (const [setting, args] of Object.entries(SETTINGS)) {
    const stage = await openBuiltin("image.decode", args);
    const image = (await stage.map({ bytes: readFileSync(join(folder, name)) })).image as Uint8Array;
    const expected = readFileSync(join(folder, `${name}.${setting}`));
    expect(image.length, setting).toBe(expected.length);
    const errors = Array.from(image, (value, at) => Math.abs(value - expected[at]!));
    // The JPEG binding uses libjpeg's fast transform, and Pillow the accurate one. The two resize
    // passes run in the other order than Pillow's, which shows where a bicubic filter overshoots.
    const [mean, worst] = name.endsWith(".jpg") ? [1.2, 10] : [0.4, setting === "crop" ? 8 : 2];
    expect(errors.reduce((sum, error) => sum + error) / errors.length, setting).toBeLessThan(mean);
    expect(
      errors.reduce((most, error) => Math.max(most, error)),
      setting,
    ).toBeLessThanOrEqual(worst);
  }
});
