import type { Table } from "apache-arrow";
import { columnValues } from "../../../data/convert/rows.ts";
import { columnsOf } from "../../../data/types/arrow-schema.ts";
import { JobError, truncate } from "../../../support/errors.ts";
import { getOrInsert } from "../../../support/iterables.ts";
import { HIVE_NULL, hiveSegment } from "../layout/hive.ts";
import { plainText } from "../text/encode.ts";

const MAX_SEGMENT_BYTES = 255;

/** The Hive folder of each row. */
export function foldersOf(table: Table, keys: string[], stage: string): string[] {
  const [first, ...rest] = keys.map((key) => segmentsOf(table, key, stage));
  return first!.map((segment, row) => rest.reduce((folder, more) => `${folder}/${more[row]}`, segment));
}

function segmentsOf(table: Table, key: string, stage: string): string[] {
  const refuse = (problem: string) =>
    new JobError("InvalidPartition", `Stage "${stage}": write.partitionBy names "${key}", ${problem}`);
  const type = columnsOf(table).find(({ name }) => name === key)?.type;
  if (type === undefined) return Array.from({ length: table.numRows }, () => hiveSegment(key, null));
  if (/^(\w*list|\w*binary|struct|map|tensor)/.test(type)) {
    throw refuse(`which is ${type}. Partition by text, numbers, booleans or dates.`);
  }
  const toText = plainText(type);
  const segments = new Map<unknown, string>();
  return columnValues(table, key).map((value) => {
    const known = value instanceof Date ? toText(value) : value;
    let segment = segments.get(known);
    if (segment !== undefined) return segment;
    if (value === HIVE_NULL) throw refuse(`whose value ${HIVE_NULL} would be read back as null. Change it.`);
    segment = hiveSegment(key, value === null ? null : toText(value));
    if (Buffer.byteLength(segment) > MAX_SEGMENT_BYTES) {
      throw refuse(
        `whose value "${truncate(toText(value), 80)}" makes a folder name of over ${MAX_SEGMENT_BYTES} bytes.`,
      );
    }
    segments.set(known, segment);
    return segment;
  });
}

/** The rows of each folder, in their order. */
export function groupRows(folders: string[]): Map<string, number[]> {
  const groups = new Map<string, number[]>();
  for (const [row, folder] of folders.entries()) getOrInsert(groups, folder, () => []).push(row);
  return groups;
}
