import { DuplicateNameError } from "../../../data/types/errors.ts";
import type { ReadStep } from "../../../protocol/plan.ts";
import type { Split } from "../../../protocol/work.ts";
import { isRemote } from "../../../storage/registry.ts";
import { KiB, MiB } from "../../../support/units.ts";
import { countWarning } from "../../../support/warnings.ts";
import type { SourceItem } from "../../source.ts";
import type { FilePart, FileReader, TableReadFormat } from "../format.ts";
import { type Access, type Input, openAhead } from "../input.ts";
import { hiveReader } from "../layout/hive.ts";
import { constantsOf, shapeItem } from "./file-columns.ts";
import { badItem, DamagedFile } from "./items.ts";

/** The rows of a split's files, with the columns that their names give. */
export async function* readFiles(
  format: TableReadFormat,
  step: ReadStep,
  split: Split,
  access: Access,
): AsyncGenerator<SourceItem> {
  const read = await format.reader();
  const part = (split.part ?? {}) as FilePart;
  const hiveOf = hiveReader(step.read);
  const needsAll = !part.range && !(format.prunesColumns && step.read.columns);
  const opened = openAhead(split.files, access, async (input) => {
    const isSmall = input.size <= (needsAll ? 4 * MiB : 256 * KiB);
    if (isSmall) await input.load();
    const items = readUntilDamage(read, input, step, part);
    // A file that takes several requests in turn begins them while earlier files are still being read.
    return { input, items, first: !isSmall && isRemote(input.url) ? await items.next() : undefined };
  });
  for await (const { input, items, first } of opened) {
    const { url } = input;
    if (input.size === 0 && format.isNeverEmpty) countEmptyFile(step, url);
    const constants = constantsOf(step, url, hiveOf(url), part);
    const shape = (item: SourceItem) => shapeItem(item, step, url, constants, format.hasSparseRows);
    try {
      if (first?.value) yield await shape(first.value);
      for await (const item of items) if (item) yield await shape(item);
    } finally {
      await items.return();
    }
  }
}

function countEmptyFile({ name, read }: ReadStep, url: string): void {
  const message = `of 0 bytes read as no rows, although even an empty ${read.format} file has more. Its writer may have failed.`;
  countWarning({ stage: name, count: 1, unit: "file", message, examples: [url] });
}

async function* readUntilDamage(read: FileReader, input: Input, step: ReadStep, part: FilePart) {
  let row = 1;
  try {
    for await (const item of read(input, step, part)) {
      const last = item?.kind === "bad" ? { ...item.at, count: 1 } : item?.runs.at(-1);
      if (last) row = last.row + last.count;
      yield item;
    }
  } catch (error) {
    const isRepeated = error instanceof DuplicateNameError;
    if (!isRepeated && !(error instanceof DamagedFile)) throw error;
    // Every range of a file meets the same damage at its head or foot, and one report is enough.
    if (isRepeated || !part.range?.start) yield badItem({ source: input.url }, row, error.message);
  }
}
