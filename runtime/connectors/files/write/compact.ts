import { rowsToTable } from "../../../data/convert/rows.ts";
import type { CompactStep } from "../../../protocol/plan.ts";
import type { Compaction, StagedFile } from "../../../protocol/work.ts";
import { JobError } from "../../../support/errors.ts";
import { MiB } from "../../../support/units.ts";
import type { WriteOptions } from "../../sink.ts";
import type { FileFormat, TableReadFormat, TableWriteFormat, WriteContext } from "../format.ts";
import { type Input, openAhead } from "../input.ts";
import { type FileSinkSpec, storedColumns } from "../layout/paths.ts";
import { retype } from "../read/retype.ts";
import { Staging } from "../staging.ts";
import { FileSeries } from "./file-series.ts";

/** Writes the rows of staged files again, together and under the sink's final schema. The old files stay for a retry. */
export async function compactFiles(
  fileFormat: FileFormat,
  step: CompactStep,
  compaction: Compaction,
  options: WriteOptions,
): Promise<StagedFile[]> {
  const write = step.write as FileSinkSpec;
  const staging = new Staging(write, options);
  const [read, format] = [fileFormat.read as TableReadFormat, fileFormat.write as TableWriteFormat];
  const context = { stage: step.name, write, format, openEncoder: await format.encoder(), staging };
  const files = compaction.files.map(({ url, bytes }) => ({ url, size: bytes }));
  const access = { secretName: write.secretName, signal: options.signal };
  const inputs = openAhead(files, access, async (input) => (input.size <= 8 * MiB ? input.load() : input));
  try {
    await copyRows(context, read, compaction, inputs);
    const written = await staging.finish();
    checkRows(write, compaction.files, written);
    return written;
  } catch (error) {
    await staging.abort();
    throw error;
  }
}

async function copyRows(
  context: WriteContext,
  readFormat: TableReadFormat,
  compaction: Compaction,
  inputs: AsyncIterable<Input>,
): Promise<void> {
  const { write, stage, format } = context;
  const { files, schema } = compaction;
  const series = new FileSeries(context, files[0]?.folder);
  if (files.length === 0) {
    // No folder names the Hive keys, so the file keeps them.
    await series.open(schema, schema);
    return series.close();
  }
  const merge = await format.merger?.();
  if (await merge?.(context, compaction, inputs)) return;
  const read = await readFormat.reader();
  const stored = storedColumns(write, schema);
  const declared = Object.fromEntries(stored.map(({ name, type }) => [name, type]));
  const step = { kind: "read" as const, name: stage, read: {}, schema: {}, concurrency: 1, retries: 0 };
  for await (const input of inputs) {
    for await (const item of read(input, step, {})) {
      if (item?.kind === "table") series.hold(retype(item.table, stored));
      if (item?.kind === "rows") series.hold(rowsToTable(item.rows, { stage, declared }));
      if (series.isFull) await series.flush(schema, false);
    }
  }
  await series.flush(schema, true);
  await series.close();
}

function checkRows(write: FileSinkSpec, before: StagedFile[], after: StagedFile[]): void {
  const [wanted, written] = [before, after].map((files) => files.reduce((sum, { rows }) => sum + rows, 0));
  if (wanted === written) return;
  throw new JobError(
    "StagedFileLost",
    `Files staged under ${write.path} hold ${written} rows where ${wanted} were written: something changed them. ` +
      "Run the job again with --fresh.",
  );
}
