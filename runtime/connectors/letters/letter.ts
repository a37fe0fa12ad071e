// Reads dead-letter files: a line of JSON for each skipped row. worker/failures/dead-letters.ts writes them.
import type { Table } from "apache-arrow";
import { fromIpc } from "../../data/ipc/ipc.ts";
import { storageFor } from "../../storage/registry.ts";
import type { ObjectInfo } from "../../storage/storage.ts";
import { orUndefined } from "../../support/errors.ts";
import { MiB } from "../../support/units.ts";
import type { LetterRange } from "./ranges.ts";

const LF = 0x0a;
const ARROW_OPENING = ',"arrow":"';
/** A multiple of four, so that the pieces join up, and far below the longest string. */
const BASE64_PIECE_BYTES = 64 * MiB;

export interface DeadLetter {
  /** The first release wrote none. */
  version?: number;
  job?: string;
  /** The run that first skipped the row, if it is not the one in the file's name. */
  run?: string;
  stage: string;
  source: string;
  row: number;
  emitted?: number;
  data?: string;
  /** In base64. */
  arrow?: Buffer;
}

/** A line, with its line feed. It is no `letter` if it is damaged. */
export interface LetterLine {
  range: LetterRange;
  letter: DeadLetter | undefined;
}

/** The lines of a file, or of a range of it, that are not blank. It fails if the file has changed. */
export async function* letterLines(
  { url, size, version }: ObjectInfo,
  [from, to]: LetterRange = [0, size],
  signal?: AbortSignal,
): AsyncGenerator<LetterLine> {
  if (from >= to) return;
  let open: Buffer[] = [];
  function* close(): Generator<LetterLine> {
    const line = open.length === 1 ? open[0]! : Buffer.concat(open);
    const range: LetterRange = [from, (from += line.length)];
    open = [];
    if (line.some((byte) => byte > 0x20)) yield { range, letter: parseLetter(line) };
  }
  for await (const bytes of storageFor(url).stream(url, { start: from, end: to, version, signal })) {
    const chunk = Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
    for (let at = 0; at < chunk.length;) {
      const end = chunk.indexOf(LF, at) + 1;
      open.push(chunk.subarray(at, (at = end || chunk.length)));
      if (end > 0) yield* close();
    }
  }
  yield* close();
}

function parseLetter(line: Buffer): DeadLetter | undefined {
  const letter = orUndefined(() => parseLine(line));
  if (typeof letter !== "object" || letter === null) return undefined;
  const { version = 1, job = "", run = "", stage, source, row, emitted = 0, data = "" } = letter;
  const isValid =
    [job, run, stage, source, data].every((value) => typeof value === "string") &&
    [version, row, emitted].every((value) => Number.isFinite(value));
  return isValid ? letter : undefined;
}

/** As it is written, `arrow` comes last. It is cut out before the rest is parsed, since it may be too long for a string. */
function parseLine(line: Buffer): DeadLetter {
  const start = line.indexOf(ARROW_OPENING);
  const end = start < 0 ? -1 : line.indexOf('"', start + ARROW_OPENING.length);
  if (end >= 0 && line.toString("latin1", end).trimEnd() === '"}') {
    const arrow = line.subarray(start + ARROW_OPENING.length, end);
    return { ...JSON.parse(`${line.toString("utf8", 0, start)}}`), arrow };
  }
  const { arrow, ...fields } = JSON.parse(line.toString());
  return typeof arrow === "string" ? { ...fields, arrow: Buffer.from(arrow) } : fields;
}

/** The letter's row, unless it has no `arrow` or that is damaged. */
export function tableOfLetter({ arrow }: DeadLetter): Table | undefined {
  if (!arrow) return undefined;
  const pieces: Buffer[] = [];
  for (let at = 0; at < arrow.length; at += BASE64_PIECE_BYTES)
    pieces.push(Buffer.from(arrow.toString("latin1", at, at + BASE64_PIECE_BYTES), "base64"));
  const bytes = Buffer.concat(pieces);
  // Arrow's reader takes a stream that was cut short for a whole one.
  if (bytes.subarray(-8).toString("hex") !== "ffffffff00000000") return undefined;
  const table = orUndefined(() => fromIpc(bytes));
  return table?.numRows === 1 ? table : undefined;
}
