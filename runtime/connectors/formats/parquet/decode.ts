import type { Table } from "apache-arrow";
import { emptyTable } from "../../../data/convert/table.ts";
import { fromIpc } from "../../../data/ipc/ipc.ts";
import { columnsOf } from "../../../data/types/arrow-schema.ts";
import { totalLength } from "../../../storage/bytes.ts";
import { forEachConcurrently } from "../../../support/async.ts";
import { messageOf } from "../../../support/errors.ts";
import { MiB } from "../../../support/units.ts";
import type { Input } from "../../files/input.ts";
import { DamagedFile } from "../../files/read/items.ts";
import { Assembly, decodedBytesOf, extentsOf, MAGIC, rowsOf, storedBytesOf } from "./footer.ts";
import { requestsFor } from "./plan-reads.ts";
import { fromStored } from "./stored-types.ts";
import type { Struct } from "./thrift.ts";
import { inScratch, withWasm } from "./wasm.ts";

const TABLE_BYTES = 2 * MiB;
const MAX_TABLE_ROWS = 65_536;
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

export function meanRowBytes(groups: Struct[]): number {
  return Math.max(1, sum(groups, decodedBytesOf) / sum(groups, rowsOf));
}

/** Decodes a stretch of a file, given in pieces, at once. Its tables leave the decoder's memory one at a time, as they are wanted. */
export function* tablesOf(
  file: Uint8Array[],
  { offset, rows: limit }: Stretch,
  rowBytes: number,
): Generator<Table> {
  const batchSize = Math.max(1, Math.min(MAX_TABLE_ROWS, Math.floor(TABLE_BYTES / rowBytes)));
  const batches = withWasm((wasm) => {
    const table = wasm.readParquet(inScratch(file), { batchSize, offset, limit });
    const all = table.recordBatches();
    table.free();
    return all;
  });
  try {
    const rows = batches.reduce((total, batch) => total + batch.numRows, 0);
    if (rows !== limit) throw new Error(`it holds ${rows} rows where the footer says ${limit}`);
    while (batches.length > 0) yield fromStored(fromIpc(batches.shift()!.intoIPCStream()));
  } finally {
    for (const batch of batches) batch.free();
  }
}
