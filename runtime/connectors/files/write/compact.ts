import type { CompactStep } from "../../../protocol/plan.ts";
import type { Compaction, StagedFile } from "../../../protocol/work.ts";
import { JobError } from "../../../support/errors.ts";
import { MiB } from "../../../support/units.ts";
import { retype } from "../../formats/parquet/stored-types.ts";
import type { SinkOptions } from "../../write.ts";
import { loadEncoding } from "../format.ts";
import { type Input, openAhead } from "../input.ts";
import { type FileSink, storedColumns } from "../layout/paths.ts";
import { Staging } from "../staging.ts";
import { FileSeries, type SeriesContext } from "./file-series.ts";

/** Writes the rows of staged files again, together and under the sink's final schema. The old files stay for a retry. */
export async function compactFiles(
  step: CompactStep,
  rewrite: Compaction,
  options: SinkOptions,
): Promise<StagedFile[]> {
  const write = step.write as FileSink;
  const staging = new Staging(write, options.run, options.attempt, options.signal);
  const context = { stage: step.name, write, encoding: await loadEncoding(write), staging };
  const files = rewrite.files.map(({ url, bytes }) => ({ url, size: bytes }));
  const access = { secretName: write.secretName, signal: options.signal };
  const inputs = openAhead(files, access, async (input) => (input.size <= 8 * MiB ? input.load() : input));
  try {
    await copyRows(context, rewrite, inputs);
    const written = await staging.finish();
    checkRows(write, rewrite.files, written);
    return written;
  } catch (error) {
    await staging.abort();
    throw error;
  }
}

async function copyRows(
  context: SeriesContext,
  rewrite: Compaction,
  inputs: AsyncIterable<Input>,
): Promise<void> {
  const { write, stage, encoding } = context;
  const { files, schema } = rewrite;
  const series = new FileSeries(context, files[0]?.folder);
  if (files.length === 0) {
    // No folder names the Hive keys, so the file keeps them.
    await series.open(schema, schema);
    return series.close();
  }
  if (write.format === "csv" || write.format === "jsonl") {
    return (await import("../text/merge.ts")).mergeText(context, rewrite, inputs);
  }
  if (write.format === "parquet") {
    const { canJoin, joinParquet } = await import("../../formats/parquet/join.ts");
    if (canJoin(rewrite)) return joinParquet(context, rewrite, inputs);
  }
  const read =
    write.format === "parquet"
      ? (await import("../../formats/parquet/read.ts")).readParquet
      : (await import("../../formats/arrow/read.ts")).readArrow;
  const step = { kind: "read" as const, name: stage, read: {}, schema: {}, concurrency: 1, retries: 0 };
  for await (const input of inputs) {
    for await (const item of read(input, step, {})) {
      if (item?.kind === "table") series.hold(retype(item.table, storedColumns(write, schema)));
      if (series.heldBytes >= encoding.tableBytes) await series.flush(schema, false);
    }
  }
  await series.flush(schema, true);
  await series.close();
}

function checkRows(write: FileSink, before: StagedFile[], after: StagedFile[]): void {
  const [wanted, written] = [before, after].map((files) => files.reduce((sum, { rows }) => sum + rows, 0));
  if (wanted === written) return;
  throw new JobError(
    "StagedFileLost",
    `Files staged under ${write.path} hold ${written} rows where ${wanted} were written: something changed them. ` +
      "Run the job again with --fresh.",
  );
}
