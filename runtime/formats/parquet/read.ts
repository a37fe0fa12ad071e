import type { Table } from "apache-arrow";
import { fromIpc } from "../../arrow/ipc.ts";
import { columnsOf, emptyTable } from "../../arrow/table.ts";
import type { ReadStep } from "../../plan/plan.ts";
import { totalLength } from "../../storage/bytes.ts";
import { forEachConcurrently } from "../../support/async.ts";
import { JobError, messageOf } from "../../support/errors.ts";
import { count, formatBytes, MiB } from "../../support/units.ts";
import type { SourceItem } from "../format.ts";
import { MAX_ROW_GROUP_BYTES } from "../limits.ts";
import type { Input } from "../source/input.ts";
import { badItem, DamagedFile, type FilePart, missingColumn } from "../source/items.ts";
import { readAhead } from "../source/read-ahead.ts";
import {
  Assembly,
  decodedBytesOf,
  extentsOf,
  fetchFooter,
  FILE,
  MAGIC,
  rowsOf,
  storedBytesOf,
  withChunks,
} from "./footer.ts";
import { type Bundle, bundlesOf, requestsFor, rowsInRange } from "./plan-reads.ts";
import { project, topColumns } from "./project.ts";
import { fromStored } from "./stored-types.ts";
import { type Struct, structsAt } from "./thrift.ts";
import { withWasm } from "./wasm.ts";

const ITEM_BYTES = 2 * MiB;
const MAX_ITEM_ROWS = 65_536;
/** A larger row group is decoded in several passes, since the decoder's memory never shrinks. */
const PASS_BYTES = 96 * MiB;
const AHEAD = { width: 4, bytes: 128 * MiB };
const REQUESTS_IN_FLIGHT = 8;

/** The splits of one file tend to follow each other, and a large footer is slow to parse. */
let lastFooter: { key: string; footer: Struct } | undefined;

async function cachedFooter(input: Input): Promise<Struct> {
  const key = `${input.version} ${input.size} ${input.url}`;
  if (lastFooter?.key === key) return lastFooter.footer;
  const footer = await fetchFooter(input);
  lastFooter = { key, footer };
  return footer;
}

/** Fetches only the chosen columns of the chosen row groups, and hands them to the decoder as a small file of their own. */
export async function* readParquet(input: Input, step: ReadStep, part: FilePart): AsyncGenerator<SourceItem> {
  if (input.size === 0) return;
  const stored = await cachedFooter(input);
  checkColumns(stored, input, step, part);
  const { footer, leaves } = project(stored, step.read.columns);
  const whole = structsAt(stored, FILE.groups);
  const sizes = whole.map((group) => ({ rows: rowsOf(group), bytes: decodedBytesOf(group) }));
  const bundles = bundlesOf(sizes, rowsInRange(sizes, part.range, input.size));
  if (bundles.length === 0 && !part.range?.start)
    yield { kind: "table", table: schemaOnly(footer), runs: [] };

  const plans = bundles.map((bundle) => ({
    bundle,
    groups: bundle.groups.map((at) => withChunks(whole[at]!, leaves)),
  }));
  const window = { ...AHEAD, sizeOf: ({ groups }: (typeof plans)[number]) => sum(groups, storedBytesOf) };
  const fetched = readAhead(plans, window, async (plan) => ({
    ...plan,
    file: await assemble(input, footer, plan.groups),
  }));
  for await (const { bundle, groups, file } of fetched) yield* itemsOf(input.url, file, bundle, groups);
}

function checkColumns(footer: Struct, input: Input, step: ReadStep, part: FilePart): void {
  const present = [...topColumns(footer), ...(part.hive ?? [])].map(({ name }) => name);
  const known = new Set([...present, ...Object.keys(step.schema), step.read.pathColumn]);
  const missing = step.read.columns?.find((name) => !known.has(name));
  if (missing !== undefined) throw missingColumn(step, input.url, missing, present);
}

function sum(groups: Struct[], measure: (group: Struct) => number): number {
  return groups.reduce((total, group) => total + measure(group), 0);
}

function schemaOnly(footer: Struct): Table {
  try {
    const file = Buffer.concat([MAGIC, ...new Assembly().end(footer)]);
    const schema = withWasm((wasm) => wasm.readSchema(file).intoIPCStream());
    return fromStored(emptyTable(columnsOf(fromIpc(schema))));
  } catch (error) {
    throw new DamagedFile(`The Parquet schema cannot be read (${messageOf(error)}).`);
  }
}

async function assemble(input: Input, footer: Struct, groups: Struct[]): Promise<Buffer> {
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

function* itemsOf(source: string, file: Buffer, bundle: Bundle, groups: Struct[]): Generator<SourceItem> {
  const rowBytes = Math.max(1, sum(groups, decodedBytesOf) / sum(groups, rowsOf));
  const batchSize = Math.max(1, Math.min(MAX_ITEM_ROWS, Math.floor(ITEM_BYTES / rowBytes)));
  const passRows = Math.ceil(bundle.rows / Math.ceil((bundle.rows * rowBytes) / PASS_BYTES));
  let done = 0;
  try {
    while (done < bundle.rows) {
      const limit = Math.min(passRows, bundle.rows - done);
      for (const table of decode(file, { batchSize, offset: bundle.offset + done, limit })) {
        yield {
          kind: "table",
          table,
          runs: [{ source, row: bundle.firstRow + done + 1, count: table.numRows }],
        };
        done += table.numRows;
      }
    }
  } catch (error) {
    const lost = count(bundle.rows - done, "row");
    yield badItem(
      { source },
      bundle.firstRow + done + 1,
      `The Parquet data of ${lost} from here cannot be decoded (${messageOf(error)}).`,
    );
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
