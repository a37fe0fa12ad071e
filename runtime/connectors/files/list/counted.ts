import { MAX_FRAME_BYTES } from "../../../protocol/messages.ts";
import type { ReadStep } from "../../../protocol/plan.ts";
import type { Split } from "../../../protocol/work.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { JobError } from "../../../support/errors.ts";
import { count, formatBytes, MiB } from "../../../support/units.ts";
import type { FilePart } from "../format.ts";

const BATCH_FILES = 5000;
/** A split travels to its executor in one message. */
const MAX_LIST_BYTES = MAX_FRAME_BYTES - MiB;

/** The size of the files' entries in a message. */
export function listBytes(files: ObjectInfo[]): number {
  return Buffer.byteLength(JSON.stringify(files));
}

/** Refuses a `read.splits` that gives a split more files than a message can name. */
export function checkListBytes(step: ReadStep, bytes: number): void {
  if (bytes <= MAX_LIST_BYTES) return;
  throw new JobError(
    "SplitTooLarge",
    `Stage "${step.name}": with ${count(step.read.splits!, "split")}, the list of one split's files takes ` +
      `${formatBytes(bytes)}, and the limit is ${formatBytes(MAX_LIST_BYTES)}. Raise read.splits, or leave it out.`,
  );
}

/** Groups splits into batches of a bounded size. The pieces of one file stay together. */
export function* batchesOf(splits: Iterable<Split>): Generator<Split[]> {
  let batch: Split[] = [];
  let files = 0;
  for (const split of splits) {
    if (files >= BATCH_FILES && !(split.part as FilePart | undefined)?.range?.start) {
      yield batch;
      [batch, files] = [[], 0];
    }
    batch.push(split);
    files += split.files.length;
  }
  if (batch.length > 0) yield batch;
}
