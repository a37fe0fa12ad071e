import type { Columns } from "../data/types/model.ts";
import type { WriteStep } from "../protocol/plan.ts";
import type { Context } from "../protocol/stage-function.ts";
import { loadEncoding } from "./files/format.ts";
import { type FileSink, isFileSink } from "./files/layout/paths.ts";
import { peekSuccess } from "./files/layout/success.ts";
import { Staging } from "./files/staging.ts";
import { TableSink } from "./files/write/table-writer.ts";
import { binarySink } from "./formats/binary/write.ts";
import type { SinkWriter } from "./source.ts";

export interface SinkOptions {
  run: string;
  attempt: string;
  task: number;
  codeDir: string;
  signal?: AbortSignal;
  /** A call of a custom sink has returned. */
  onCall?: () => void;
  /** The stage's context, for a custom sink. */
  context?: Context;
}

/** The schemas that sinks in `append` mode held when this worker first wrote to them. */
const earlierSchemas = new Map<string, Columns>();

export async function openSink(step: WriteStep, options: SinkOptions): Promise<SinkWriter> {
  const { name: stage, write } = step;
  if (!isFileSink(write)) return (await import("./custom/sink.ts")).customSink(step, options);
  const staging = new Staging(write, options.run, options.attempt, options.signal);
  if (write.format === "binary") return binarySink(stage, write, staging);
  const [encoding, schema] = await Promise.all([loadEncoding(write), earlierSchema(write, options.run)]);
  return new TableSink({ stage, write, encoding, staging }, schema);
}

/** Appended files take the columns, order and types of those already there. */
async function earlierSchema(write: FileSink, run: string): Promise<Columns> {
  if (write.mode !== "append") return [];
  const key = `${run} ${write.path}`;
  if (!earlierSchemas.has(key))
    earlierSchemas.set(key, (await peekSuccess(write.path, write.secretName))?.head.schema ?? []);
  return earlierSchemas.get(key)!;
}
