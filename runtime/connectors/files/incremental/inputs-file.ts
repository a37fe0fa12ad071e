// `_INPUTS-RUN`, all that an incremental sink remembers: lines of JSON under gzip. A head comes first, then a line for
// each input, and then a line for each data file, with the numbers of the inputs whose rows it holds. The run that
// `_SUCCESS` names tells which of these files is current.
import { gzipSync } from "node:zlib";
import type { StageVersions } from "../../../plan/versions/changes.ts";
import type { Ranges } from "../../../protocol/origins.ts";
import { hasReason } from "../../../storage/errors.ts";
import { storageFor } from "../../../storage/registry.ts";
import { joinUrl } from "../../../storage/url.ts";
import { checkVersion, JobError } from "../../../support/errors.ts";
import { inPieces } from "../../../support/text-stream.ts";
import { Input } from "../input.ts";
import { INPUTS_PREFIX, peekSuccess } from "../layout/success.ts";
import { DamagedFile } from "../read/items.ts";
import { decompress } from "../text/decompress.ts";
import { blocksOf, splitLines } from "../text/lines.ts";

export const INPUTS_VERSION = 1;

export interface Place {
  path: string;
  secretName?: string;
}

export interface InputsHead {
  version: number;
  /** The numbers of lines that follow. */
  inputs: number;
  files: number;
  /** The runs whose rows are still there, oldest first. */
  runs: RunRecord[];
  /** The versions of the stages above the sink, by a digest of them. */
  code: Record<string, StageVersions>;
  /** The key in `code` that the last run ended with, and a digest of its sources' paths. */
  latest: { code: string; paths: string };
}

/** What one run did with one source. */
export interface RunRecord {
  id: number;
  run: string;
  job: string;
  /** Absent for a run that only added rows to inputs that were held already. */
  source?: string;
  /** Keys of `InputsHead.code`. A run that was mended on the way has several. */
  code: string[];
  /** The inputs that it processed, and how many of them have not been replaced or removed since. */
  processed: number;
  held: number;
}

/**
 * `run` and `amendedBy` are ids of `RunRecord`s. `tails` has bit N set if rows name the input by the last N parts of
 * its URL, and not by the whole.
 */
export type HeldInput = [
  url: string,
  version: string,
  size: number,
  run: number,
  tails: number,
  ...amendedBy: number[],
];

export type HeldFile = [path: string, inputs: Ranges];

export function inputsUrl({ path }: Place, run: string): string {
  return joinUrl(path, INPUTS_PREFIX + run);
}

export function sinkChanged({ path }: Place): JobError {
  return new JobError(
    "SinkChanged",
    `Another job has changed ${path} since this run began, so this run has committed nothing there. ` +
      "Run the job again, and it starts from what the sink holds now.",
  );
}

export async function* encodeInputs(head: InputsHead, lines: Iterable<string>): AsyncGenerator<Uint8Array> {
  yield gzipSync(`${JSON.stringify(head)}\n`);
  function* ended() {
    for (const line of lines) yield `${line}\n`;
  }
  for await (const piece of inPieces(ended())) yield gzipSync(piece, { level: 1 });
}

/** Pages of the lines after the head. There is always a first page. */
export async function* streamInputs(
  sink: Place,
  run: string,
): AsyncGenerator<{ head: InputsHead; lines: string[] }> {
  const url = inputsUrl(sink, run);
  let head: InputsHead | undefined;
  let count = 0;
  try {
    const file = await storageFor(url, sink.secretName).stat(url);
    const input = file && new Input(file, { secretName: sink.secretName });
    for await (const block of input ? blocksOf(decompress(input.chunks(), "gzip"), Infinity) : []) {
      const lines = splitLines(block);
      head ??= JSON.parse(lines.shift()!) as InputsHead;
      checkVersion(url, head.version, INPUTS_VERSION);
      count += lines.length;
      yield { head, lines };
    }
    if (head && count === head.inputs + head.files) return;
  } catch (error) {
    if (!(error instanceof SyntaxError || error instanceof DamagedFile || hasReason(error, "ObjectNotFound")))
      throw error;
  }
  if ((await peekSuccess(sink.path, sink.secretName))?.head.run !== run) throw sinkChanged(sink);
  throw new JobError(
    "OutputDamaged",
    `${url} is missing or damaged, so the inputs that ${sink.path} holds are not known. ` +
      "Restore it, or delete the folder to process every input again.",
  );
}

export async function readInputsHead(sink: Place, run: string): Promise<InputsHead> {
  const pages = streamInputs(sink, run);
  const first = await pages.next();
  await pages.return(undefined);
  return first.value!.head;
}
