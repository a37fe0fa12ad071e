import type { Table } from "apache-arrow";
import { fromIpc } from "../../arrow/ipc.ts";
import { columnsOf, emptyTable } from "../../arrow/table.ts";
import { totalLength } from "../../storage/bytes.ts";
import { forEachConcurrently } from "../../support/async.ts";
import { JobError, messageOf } from "../../support/errors.ts";
import { formatBytes, MiB } from "../../support/units.ts";
import { MAX_ROW_GROUP_BYTES } from "../limits.ts";
import type { Input } from "../source/input.ts";
import { DamagedFile } from "../source/items.ts";
import { Assembly, decodedBytesOf, extentsOf, MAGIC, rowsOf, storedBytesOf } from "./footer.ts";
import { requestsFor } from "./plan-reads.ts";
import { fromStored } from "./stored-types.ts";
import type { Struct } from "./thrift.ts";
import { withWasm } from "./wasm.ts";

const TABLE_BYTES = 2 * MiB;
const MAX_TABLE_ROWS = 65_536;
/** More than this is decoded in several passes, since the decoder's memory never shrinks. */
const PASS_BYTES = 96 * MiB;
const REQUESTS_IN_FLIGHT = 8;

/** Some rows of a few row groups. */
export interface Stretch {
  offset: number;
  rows: number;
}

export function sum(groups: Struct[], measure: (group: Struct) => number): number {
  return groups.reduce((total, group) => total + measure(group), 0);
}

export function schemaOnly(footer: Struct): Table {
  try {
    const file = Buffer.concat([MAGIC, ...new Assembly().end(footer)]);
    const schema = withWasm((wasm) => wasm.readSchema(file).intoIPCStream());
    return fromStored(emptyTable(columnsOf(fromIpc(schema))));
  } catch (error) {
    throw new DamagedFile(`The Parquet schema cannot be read (${messageOf(error)}).`);
  }
}

/** Fetches the chunks of some row groups into a Parquet file of their own. */
export async function assemble(input: Input, footer: Struct, groups: Struct[]): Promise<Buffer> {
  const extents = groups.flatMap(extentsOf);
  // What lies outside the file is left for the decoder to refuse, as any other damage.
  if (extents.some(({ start, end }) => start < 0 || end < start || end > input.size)) return MAGIC;
  const bytes = sum(groups, storedBytesOf);
  if (bytes > MAX_ROW_GROUP_BYTES) {
    throw new JobError(
      "RowGroupTooLarge",
      `A row group of ${input.url} takes ${formatBytes(bytes)}, past the limit of ${formatBytes(MAX_ROW_GROUP_BYTES)}. ` +
        "Read fewer columns with read.columns, or write the file with smaller row groups.",
    );
  }
  const assembly = new Assembly();
  for (const group of groups) assembly.add(group);
  const tail = assembly.end(footer);
  const file = Buffer.allocUnsafeSlow(MAGIC.length + bytes + totalLength(tail));
  file.set(MAGIC);
  file.set(Buffer.concat(tail), MAGIC.length + bytes);
  await forEachConcurrently(requestsFor(extents, MAGIC.length), REQUESTS_IN_FLIGHT, async (request) => {
    const got = await input.read(request.start, request.end);
    for (const { start, end, to } of request.parts)
      got.copy(file, to, start - request.start, end - request.start);
  });
  return file;
}

/** Decodes a stretch of the file that holds `groups`, in tables of bounded size. */
export function* tablesOf(file: Buffer, groups: Struct[], { offset, rows }: Stretch): Generator<Table> {
  const rowBytes = Math.max(1, sum(groups, decodedBytesOf) / sum(groups, rowsOf));
  const batchSize = Math.max(1, Math.min(MAX_TABLE_ROWS, Math.floor(TABLE_BYTES / rowBytes)));
  const passRows = Math.ceil(rows / Math.ceil((rows * rowBytes) / PASS_BYTES));
  for (let done = 0; done < rows; done += passRows) {
    yield* decode(file, { batchSize, offset: offset + done, limit: Math.min(passRows, rows - done) });
  }
}

/** Batches leave the decoder's memory one at a time, as they are wanted. */
function* decode(
  file: Buffer,
  options: { batchSize: number; offset: number; limit: number },
): Generator<Table> {
  const batches = withWasm((wasm) => {
    const table = wasm.readParquet(file, options);
    const all = table.recordBatches();
    table.free();
    return all;
  });
  try {
    const rows = batches.reduce((total, batch) => total + batch.numRows, 0);
    if (rows !== options.limit)
      throw new Error(`it holds ${rows} rows where the footer says ${options.limit}`);
    while (batches.length > 0) yield fromStored(fromIpc(batches.shift()!.intoIPCStream()));
  } finally {
    for (const batch of batches) batch.free();
  }
}
