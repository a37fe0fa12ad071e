// The values of an incremental sink's source column: those that a staged file has, and those that a compaction drops.
import { hash } from "node:crypto";
import type { StagedFile } from "../../../protocol/work.ts";
import { storageFor } from "../../../storage/registry.ts";
import { inPieces, linesOf } from "../../../support/text-stream.ts";
import type { RowFilter } from "../format.ts";
import { hiveValue } from "../layout/hive.ts";
import type { FileSinkSpec } from "../layout/paths.ts";
import type { Staging, Upload } from "../staging.ts";

/** More than this many stay out of the journal, and so out of the driver's memory. */
const INLINE_VALUES = 8;
/** 96 bits. */
const DIGEST_CHARS = 16;

/** The source column of an incremental sink, unless its folders hold that. */
export function storedSourceColumn({ sourceColumn, partitionBy }: FileSinkSpec): string | undefined {
  return sourceColumn !== undefined && partitionBy?.includes(sourceColumn) ? undefined : sourceColumn;
}

export async function noteSources(
  staging: Staging,
  upload: Upload,
  values: Set<string>,
): Promise<string[] | string> {
  if (values.size <= INLINE_VALUES) return [...values];
  return staging.attach(
    upload,
    "-sources",
    inPieces([...values].map((value) => `${JSON.stringify(value)}\n`)),
  );
}

export async function sourcesOf(write: FileSinkSpec, { sources, folder }: StagedFile): Promise<string[]> {
  if (sources === undefined) return [hiveValue(folder!, write.sourceColumn!)];
  if (typeof sources !== "string") return sources;
  const values: string[] = [];
  for await (const line of linesOf(storageFor(sources, write.secretName).stream(sources)))
    values.push(JSON.parse(line) as string);
  return values;
}

/** These are joined into a compaction's `without`. */
export function sourceDigest(value: string): string {
  return hash("sha256", value, "base64url").slice(0, DIGEST_CHARS);
}

export class SourceFilter implements RowFilter {
  readonly column: string;
  dropped = 0;
  readonly #digests = new Set<string>();
  #last?: { value: string; stays: boolean };

  constructor(write: FileSinkSpec, without: string) {
    this.column = write.sourceColumn!;
    for (let at = 0; at < without.length; at += DIGEST_CHARS)
      this.#digests.add(without.slice(at, at + DIGEST_CHARS));
  }

  keeps(value: string): boolean {
    // The rows of one input mostly follow each other.
    if (this.#last?.value !== value) this.#last = { value, stays: !this.#digests.has(sourceDigest(value)) };
    if (!this.#last.stays) this.dropped++;
    return this.#last.stays;
  }
}
