import type { ReadStep } from "../../protocol/plan.ts";
import { objectNotFound } from "../../storage/errors.ts";
import { storageFor } from "../../storage/registry.ts";
import type { SourcePosition } from "../source.ts";
import type { ReadFormat } from "./format.ts";
import { Input } from "./input.ts";
import { countLines } from "./text/lines.ts";

/** For the file asked about last: the rows before each offset. Bad lines come in numbers, so counts build on each other. */
let counted: { source: string; before: Map<number, Promise<number>> } | undefined;

/** Gives a position its number in the whole file. The first call for a split reads the file up to there. */
export async function locate(
  format: ReadFormat,
  step: ReadStep,
  at: SourcePosition,
): Promise<SourcePosition> {
  const { source, row, afterByte } = at;
  if (afterByte === undefined) return at;
  if (counted?.source !== source) counted = { source, before: new Map([[0, Promise.resolve(0)]]) };
  const { before } = counted;
  if (!before.has(afterByte)) {
    const counting = countBefore(format, step, source, afterByte, new Map(before));
    before.set(afterByte, counting);
    counting.catch(() => before.delete(afterByte));
  }
  return { source, row: (await before.get(afterByte)!) + row };
}

async function countBefore(
  format: ReadFormat,
  { read }: ReadStep,
  url: string,
  offset: number,
  known: Map<number, Promise<number>>,
) {
  const file = await storageFor(url, read.secretName).stat(url);
  if (!file) throw objectNotFound(url);
  const input = new Input(file, { secretName: read.secretName });
  const from = [...known.keys()].reduce((best, at) => (at < offset && at > best ? at : best));
  const count = ("reader" in format && format.countRows) || linesBetween;
  return (await known.get(from)!) + (await count(input, from, offset));
}

async function linesBetween(input: Input, from: number, to: number): Promise<number> {
  let lines = 0;
  for await (const chunk of input.chunks(from, to)) lines += countLines(chunk);
  return lines;
}
