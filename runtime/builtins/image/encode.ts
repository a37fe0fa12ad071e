import type { Row, Tensor } from "../../data/types/model.ts";
import type { StageFunction } from "../../protocol/stage-function.ts";
import type { ImageEncodeArgs } from "../../spec/builtins/media.ts";
import { asBuffer } from "../../storage/bytes.ts";
import { countWarning } from "../../support/warnings.ts";
import { replaceColumn, valueIn, wrongValue } from "../row.ts";
import { loadSharp, loadTurbo, type Turbo } from "./codecs.ts";
import type { Size } from "./geometry.ts";

export function imageEncode(): StageFunction<Row, ImageEncodeArgs> {
  let turbo: Turbo | undefined;
  let output = Buffer.alloc(0);

  function encodeRgbJpeg(codec: Turbo, { data, width, height }: Pixels, quality: number): Buffer {
    const options = { width, height, quality, format: codec.FORMAT_RGB, subsampling: codec.SAMP_420 };
    const needed = codec.bufferSize(options);
    if (output.length < needed) output = Buffer.allocUnsafeSlow(needed);
    return Buffer.from(codec.compressSync(asBuffer(data), output, options));
  }

  return {
    async setup({ args }) {
      // Where the binding will not load, sharp writes the JPEGs too.
      if (args.format === "jpeg") turbo = await loadTurbo().catch(() => undefined);
    },

    call(row, { args, stage }) {
      const pixels = interleaved(valueIn(row, args.column), args.column);
      if (isClipped(row[args.column] as ArrayLike<number>)) {
        const message =
          "with values far outside 0 to 1, which were clipped. Scale float pixels to that range.";
        countWarning({ stage, count: 1, unit: "image", message });
      }
      if (turbo && pixels.channels === 3)
        return replaceColumn(row, args, encodeRgbJpeg(turbo, pixels, args.quality));
      return encodeWithSharp(pixels, args).then((bytes) => replaceColumn(row, args, bytes));
    },
  };
}

async function encodeWithSharp(
  { data, ...raw }: Pixels,
  { format, quality }: ImageEncodeArgs,
): Promise<Buffer> {
  const sharp = await loadSharp();
  const image = sharp(data, { raw, limitInputPixels: false }).toColourspace(
    raw.channels === 1 ? "b-w" : "srgb",
  );
  // A quality would make sharp reduce a PNG to a palette.
  return image.toFormat(format, format === "png" ? {} : { quality }).toBuffer();
}

interface Pixels extends Size {
  channels: 1 | 3 | 4;
  data: Uint8Array;
}

type Image = Tensor<Uint8Array | Float32Array | Float64Array>;

function isImage(value: unknown): value is Image {
  const isKnown =
    value instanceof Uint8Array || value instanceof Float32Array || value instanceof Float64Array;
  return isKnown && value.length > 0 && "shape" in value;
}

function isChannels(count: number | undefined): count is Pixels["channels"] {
  return count === 1 || count === 3 || count === 4;
}

/** The bytes, pixel by pixel, of a tensor in any layout that a model may give. Channels last wins a tie. */
function interleaved(value: unknown, column: string): Pixels {
  if (isImage(value) && (value.shape.length === 2 || value.shape.length === 3)) {
    const [first = 0, second = 0, third = 1] = value.shape;
    if (isChannels(third)) {
      const data = value instanceof Uint8Array ? value : toBytes(value, 1);
      return { height: first, width: second, channels: third, data };
    }
    if (isChannels(first))
      return { height: second, width: third, channels: first, data: toBytes(value, first) };
  }
  throw wrongValue(column, value, "a uint8 or float tensor with 1, 3 or 4 channels, first or last");
}

function toBytes(image: Image, planes: number): Uint8Array {
  const scale = image instanceof Uint8Array ? 1 : 255;
  const bytes = new Uint8ClampedArray(image.length);
  for (let plane = 0, from = 0; plane < planes; plane++) {
    for (let to = plane; to < bytes.length; to += planes) bytes[to] = image[from++]! * scale;
  }
  return new Uint8Array(bytes.buffer);
}

/** Models overshoot a little as a matter of course. Pixels from -1 to 1 or from 0 to 255 go much further. */
const OVERSHOOT = 0.5;

function isClipped(image: ArrayLike<number>): boolean {
  if (image instanceof Uint8Array) return false;
  for (let at = 0; at < image.length; at++)
    if (!(image[at]! >= -OVERSHOOT && image[at]! <= 1 + OVERSHOOT)) return true;
  return false;
}
