/** Rows, by task and index in the task, as runs: a task, its first row and a count, again and again. */
export type Runs = number[];

export function addRow(runs: Runs, task: number, row: number): void {
  const end = runs.length;
  if (end > 0 && runs[end - 3] === task && runs[end - 2]! + runs[end - 1]! === row) runs[end - 1]!++;
  else runs.push(task, row, 1);
}

export function* eachRun(runs: Runs): Generator<[task: number, first: number, count: number]> {
  for (let at = 0; at < runs.length; at += 3) yield [runs[at]!, runs[at + 1]!, runs[at + 2]!];
}

export function rowsByTask(runs: Runs): Map<number, number> {
  const rows = new Map<number, number>();
  for (let at = 0; at < runs.length; at += 3) rows.set(runs[at]!, (rows.get(runs[at]!) ?? 0) + runs[at + 2]!);
  return rows;
}

export function encodeRuns(runs: Runs): string {
  return Buffer.from(Uint32Array.from(runs).buffer).toString("base64");
}

export function decodeRuns(text: string): Runs {
  const bytes = Buffer.from(text, "base64");
  return Array.from({ length: 3 * Math.floor(bytes.length / 12) }, (_, at) => bytes.readUInt32LE(4 * at));
}
