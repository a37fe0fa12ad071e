import type { Row } from "../../data/types/model.ts";
import type { StageFunction } from "../../protocol/stage-function.ts";
import type { ImageEncodeArgs } from "../../spec/builtins/media.ts";
import { countWarning } from "../../support/warnings.ts";
import { asBuffer, replaceColumn, valueIn } from "../row.ts";
import { loadSharp, loadTurbo, type Turbo } from "./codecs.ts";
import { interleaved, isClipped, type Pixels } from "./pixels.ts";

export function imageEncode(): StageFunction<Row, ImageEncodeArgs> {
  let turbo: Turbo | undefined;
  let room = Buffer.alloc(0);

  function encodeRgbJpeg(codec: Turbo, { data, width, height }: Pixels, quality: number): Buffer {
    const options = { width, height, quality, format: codec.FORMAT_RGB, subsampling: codec.SAMP_420 };
    const needed = codec.bufferSize(options);
    if (room.length < needed) room = Buffer.allocUnsafeSlow(needed);
    return Buffer.from(codec.compressSync(asBuffer(data), room, options));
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
