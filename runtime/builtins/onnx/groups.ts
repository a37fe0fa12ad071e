/** Under about this many tokens, a run no longer fills the device, and its overhead outweighs the padding. */
const EFFICIENT_TOKENS = { cpu: 256, cuda: 16_384 };
const MIN_FILL = 0.9;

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
  options: { fixedBatch?: number; lengths?: number[]; device: "cpu" | "cuda" },
): Group[] {
  const { fixedBatch, lengths, device } = options;
  const order = [...members];
  if (lengths) order.sort((a, b) => lengths[b]! - lengths[a]!);

  const startsGroup = (rows: number[], row: number): boolean => {
    if (fixedBatch) return rows.length === fixedBatch;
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
