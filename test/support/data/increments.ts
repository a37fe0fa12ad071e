import type { TableWriteFormat } from "../../../runtime/connectors/files/format.ts";
import { HeldInputs } from "../../../runtime/connectors/files/incremental/held.ts";
import { Increment } from "../../../runtime/connectors/files/incremental/increment.ts";
import { Numbering } from "../../../runtime/connectors/files/incremental/numbering.ts";
import type { FileSinkSpec } from "../../../runtime/connectors/files/layout/paths.ts";
import { peekSuccess } from "../../../runtime/connectors/files/layout/success.ts";
import { formatOf } from "../../../runtime/connectors/registry.ts";
import type { Commit } from "../../../runtime/connectors/sink.ts";
import { sinkOf } from "../../../runtime/connectors/write.ts";
import type { Row } from "../../../runtime/data/types/model.ts";
import { mergeRanges } from "../../../runtime/protocol/origins.ts";
import { stage, writeStep } from "./formats.ts";

// Drives an incremental sink as the driver and its workers would, without their processes.

interface Options {
  /** The URLs of held inputs whose rows are removed. */
  gone?: string[];
  /** The rows are added to inputs that the sink holds. */
  amends?: boolean;
}

/** Stages the rows of some inputs, by URL, in one task, compacts them, and gives what the driver would commit. */
export async function stageIncrement(
  write: FileSinkSpec,
  run: string,
  inputs: Record<string, readonly Row[]>,
  { gone = [], amends = false }: Options = {},
): Promise<Commit> {
  const step = writeStep(write);
  const base = (await peekSuccess(write.path))?.head.run;
  const held = await HeldInputs.load(write, base);
  const splits = [{ files: Object.keys(inputs).map((url) => ({ url, size: 1, version: run })) }];
  const removed = mergeRanges(gone.map((url) => [[held.numberOf(url)!, held.numberOf(url)!]]));
  const numbering = await Numbering.of(held, amends ? [] : [{ name: "source", splits }], removed);
  const rows = Object.values(inputs).flat();
  const staged = rows.length > 0 ? await stage(step, [rows], 0, run) : [];
  const increment = await Increment.open(write, numbering, { files: staged, schema: undefined });
  const groups = increment.planCompactions((formatOf(write.format) as { write: TableWriteFormat }).write);
  const files = staged.filter(
    ({ url }) => !groups.some((group) => group.files.some((one) => one.url === url)),
  );
  for (const [group, compaction] of groups.entries()) {
    const options = { run, attempt: `merge${group}`, task: group + 1, codeDir: "/" };
    const merged = await sinkOf(write).compaction!.run({ ...step, kind: "compact" }, compaction, options);
    files.push(...merged.map((file) => ({ ...file, task: options.task, origins: {}, group })));
  }
  const revise = async () => increment.revise(groups, files, { run, job: "job", code: [{}], paths: "" });
  return { write, run, job: "job", files, schema: undefined, increment: { base, revise } };
}
