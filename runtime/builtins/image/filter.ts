import type { Axis } from "./geometry.ts";

const WEIGHT_ONE = 2 ** 14;

export type FilterName = "bilinear" | "bicubic";

const RADIUS = { bilinear: 1, bicubic: 2 };

/**
 * For each output pixel, a uint32 with its first source pixel, counted from `first`, then `taps` int16
 * weights that add up to 2^14. Unused taps weigh nothing.
 */
interface TapTable {
  bytes: Uint8Array;
  taps: number;
  /** The span of source pixels that the kept output needs. */
  first: number;
  end: number;
}

/** Pillow's weights: the filter widens with the reduction, which is what prevents aliasing. */
export function tapTable(axis: Axis, filter: FilterName, tapsMultiple: 2 | 4): TapTable {
  const step = axis.source / axis.scaled;
  const stretch = Math.max(1, step);
  const reach = RADIUS[filter] * stretch;
  const centreOf = (index: number) => (axis.offset + index + 0.5) * step;
  const startOf = (index: number) => Math.max(0, Math.floor(centreOf(index) - reach + 0.5));
  const endOf = (index: number) => Math.min(axis.source, Math.floor(centreOf(index) + reach + 0.5));

  let widest = 1;
  for (let index = 0; index < axis.length; index++) widest = Math.max(widest, endOf(index) - startOf(index));
  const taps = Math.ceil(widest / tapsMultiple) * tapsMultiple;

  const first = startOf(0);
  const weights = new Int16Array(axis.length * (2 + taps));
  const starts = new Uint32Array(weights.buffer);
  const sums = new Float64Array(taps);
  const curve = filter === "bilinear" ? triangle : cubic;
  for (let index = 0; index < axis.length; index++) {
    const start = startOf(index);
    const used = endOf(index) - start;
    const distance = start + 0.5 - centreOf(index);
    let total = 0;
    for (let tap = 0; tap < used; tap++) sums[tap] = total += curve(Math.abs(distance + tap) / stretch);

    const entry = index * (2 + taps);
    starts[entry / 2] = start - first;
    // Rounding the running sum, not each weight, keeps a flat colour exact however many taps there are.
    for (let tap = 0, given = 0; tap < used; tap++) {
      const due = Math.round((sums[tap]! / total) * WEIGHT_ONE);
      weights[entry + 2 + tap] = due - given;
      given = due;
    }
  }
  return { bytes: new Uint8Array(weights.buffer), taps, first, end: endOf(axis.length - 1) };
}

function triangle(x: number): number {
  return Math.max(0, 1 - x);
}

/** Catmull-Rom. */
function cubic(x: number): number {
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}
