import type { Columns } from "../../../data/types/model.ts";
import type { ReadStep } from "../../../protocol/plan.ts";
import { hasReason } from "../../../storage/errors.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import type { Sequence } from "../../../support/packed-list.ts";
import { MiB } from "../../../support/units.ts";
import { Input } from "../../files/input.ts";
import { DamagedFile } from "../../files/read/items.ts";
import { openText } from "../../files/text/open.ts";
import { type CellType, joinTypes } from "./cells.ts";
import { HEAD_BYTES, readHead } from "./head.ts";

const SAMPLED_FILES = 32;
const SAMPLED_BYTES = 4 * MiB;

/** Types from the heads of several files, so that a column of codes is text also in a file where all look like numbers. */
export async function sampleTypes(
  step: ReadStep,
  files: Sequence<ObjectInfo>,
  signal?: AbortSignal,
): Promise<Columns> {
  const taken = Math.min(SAMPLED_FILES, files.length);
  const length = Math.min(HEAD_BYTES, Math.floor(SAMPLED_BYTES / taken));
  const heads = await Promise.all(
    Array.from({ length: taken }, async (_, index) => {
      const file = files.at(Math.round((index * (files.length - 1)) / Math.max(1, taken - 1)))!;
      const input = new Input(file, { secretName: step.read.secretName, signal });
      try {
        if (file.size <= length) await input.load();
        return await readHead(input, await openText(input, step.read.encoding), step, length);
      } catch (error) {
        // The task that reads the file reports it.
        if (error instanceof DamagedFile || hasReason(error, "UnclearCsv")) return undefined;
        throw error;
      }
    }),
  );
  const types = new Map<string, CellType>();
  for (const head of heads) {
    for (const [at, name] of head?.names.entries() ?? [])
      types.set(name, joinTypes(types.get(name) ?? "null", head!.types[at]!));
  }
  return [...types].map(([name, type]) => ({ name, type }));
}
