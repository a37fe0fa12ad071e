import type { Placement } from "./device.ts";

/** Under about this many tokens, a run no longer fills the device, and its overhead outweighs the padding. */
const EFFICIENT_TOKENS = { cpu: 256, cuda: 16_384 };
const MIN_FILL = 0.9;
/** About one picture. On a CPU, more at once is no faster: the layers' outputs only overflow the cache. */
const VALUES_PER_THREAD = 2 ** 17;

/** How many rows of this many values are worth running at once. */
export function rowsPerRun(
  values: number,
  { device, threads }: Pick<Placement, "device" | "threads">,
): number {
  return device === "cpu" ? Math.ceil((threads * VALUES_PER_THREAD) / values) : Infinity;
}

/** Rows of a batch that go through the model together. */
export interface Group {
  /** Positions in the batch. For a model with a fixed batch size, the last one repeats to fill it. */
  rows: number[];
  /** How many of `rows` are not repeats. */
  used: number;
}

/**
 * Splits rows into runs. Given the `lengths` of the batch's rows, rows of like length run together, because a model does as much
 * work on padding as on tokens.
 */
export function groupRows(
  members: number[],
  options: { fixedBatch?: number; maxRows?: number; lengths?: number[]; device: "cpu" | "cuda" },
): Group[] {
  const { fixedBatch, maxRows, lengths, device } = options;
  const order = [...members];
  if (lengths) order.sort((a, b) => lengths[b]! - lengths[a]!);

  const startsGroup = (rows: number[], row: number): boolean => {
    if (fixedBatch) return rows.length === fixedBatch;
    if (rows.length === maxRows) return true;
    if (!lengths) return false;
    const width = lengths[rows[0]!]!;
    return rows.length * width >= EFFICIENT_TOKENS[device] && lengths[row]! < width * MIN_FILL;
  };
  const groups: number[][] = [];
  for (const row of order) {
    const last = groups.at(-1);
    if (last && !startsGroup(last, row)) last.push(row);
    else groups.push([row]);
  }
  return groups.map((rows) => ({
    rows: rows.concat(Array((fixedBatch ?? rows.length) - rows.length).fill(rows.at(-1))),
    used: rows.length,
  }));
}
