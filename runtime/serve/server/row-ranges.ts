/** A set of rows as a flat list of triples: a task, the index of a first row in it, and a count. */
export type RowRanges = number[];

export function addRow(ranges: RowRanges, task: number, row: number): void {
  const end = ranges.length;
  if (end > 0 && ranges[end - 3] === task && ranges[end - 2]! + ranges[end - 1]! === row) ranges[end - 1]!++;
  else ranges.push(task, row, 1);
}

export function* eachRange(ranges: RowRanges): Generator<[task: number, first: number, count: number]> {
  for (let at = 0; at < ranges.length; at += 3) yield [ranges[at]!, ranges[at + 1]!, ranges[at + 2]!];
}

export function rowsByTask(ranges: RowRanges): Map<number, number> {
  const rows = new Map<number, number>();
  for (let at = 0; at < ranges.length; at += 3)
    rows.set(ranges[at]!, (rows.get(ranges[at]!) ?? 0) + ranges[at + 2]!);
  return rows;
}

export function encodeRanges(ranges: RowRanges): string {
  return Buffer.from(Uint32Array.from(ranges).buffer).toString("base64");
}

export function decodeRanges(text: string): RowRanges {
  const bytes = Buffer.from(text, "base64");
  return Array.from({ length: 3 * Math.floor(bytes.length / 12) }, (_, at) => bytes.readUInt32LE(4 * at));
}
