import type { Tensor } from "../../data/types/model.ts";
import { wrongValue } from "../row.ts";
import type { Size } from "./geometry.ts";

export interface Pixels extends Size {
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
export function interleaved(value: unknown, column: string): Pixels {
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

export function isClipped(image: ArrayLike<number>): boolean {
  if (image instanceof Uint8Array) return false;
  for (let at = 0; at < image.length; at++)
    if (!(image[at]! >= -OVERSHOOT && image[at]! <= 1 + OVERSHOOT)) return true;
  return false;
}
