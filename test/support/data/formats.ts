import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Table } from "apache-arrow";
import { readSplit, sourceOf } from "../../../runtime/connectors/read.ts";
import type { SourceItem, SourcePosition } from "../../../runtime/connectors/source.ts";
import { commitSink, planCompactions, sinkOf } from "../../../runtime/connectors/write.ts";
import { rowsToTable, tableToRows } from "../../../runtime/data/convert/rows.ts";
import { columnsOf } from "../../../runtime/data/types/arrow-schema.ts";
import { mergeColumns } from "../../../runtime/data/types/merge.ts";
import type { Columns, Row } from "../../../runtime/data/types/model.ts";
import type { ReadStep, WriteStep } from "../../../runtime/protocol/plan.ts";
import type { CommittedFile, Split } from "../../../runtime/protocol/work.ts";
import type { ReadSpec, WriteSpec } from "../../../runtime/spec/schema/io.ts";
import { storageFor } from "../../../runtime/storage/registry.ts";
import { relativeUrl } from "../../../runtime/storage/url.ts";

// Drives sources and sinks as the driver and a worker would, without their processes.

const PYTHON = fileURLToPath(new URL("../../../.cache/venv/bin/python", import.meta.url));
const BASE = { schema: {}, concurrency: 1, retries: 0 };
const folders: string[] = [];

/** A new folder with these files in it. */
export function folderWith(files: Record<string, string | Uint8Array> = {}): string {
  const folder = mkdtempSync(join(tmpdir(), "headrace-formats-"));
  folders.push(folder);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function removeFolders(): void {
  for (const folder of folders.splice(0)) rmSync(folder, { recursive: true, force: true });
}

/** Runs a script in a folder, and gives what it prints. */
export function python(folder: string, script: string): string {
  return execFileSync(PYTHON, ["-c", script], { cwd: folder, encoding: "utf8" }).trim();
}

export function readStep(read: ReadSpec, more: Partial<ReadStep> = {}): ReadStep {
  return { ...BASE, kind: "read", name: "source", read, ...more };
}

export function writeStep(write: Partial<WriteSpec>, more: Partial<WriteStep> = {}): WriteStep {
  return { ...BASE, kind: "write", name: "sink", write: { mode: "errorIfExists", ...write }, ...more };
}

export async function splitsOf(step: ReadStep, codeDir = "/", slots = 1): Promise<Split[]> {
  const splits: Split[] = [];
  for await (const page of sourceOf(step.read).list(step, {
    codeDir,
    slots,
    partitionSize: 2 ** 27,
    known: [],
  }))
    splits.push(...page);
  return splits;
}

export interface ReadResult {
  rows: Row[];
  tables: Table[];
  /** Column to type, merged over all splits. */
  types: Record<string, string>;
  bad: { source: string; row: number; error: string; text?: string }[];
  /** Each row's number in its file. */
  lines: number[];
  splits: number;
  bytes: number;
}

export async function readAll(
  read: ReadSpec,
  more: Partial<ReadStep> = {},
  codeDir = "/",
): Promise<ReadResult> {
  const step = readStep(read, more);
  const splits = await splitsOf(step, codeDir);
  const result: ReadResult = {
    rows: [],
    tables: [],
    types: {},
    bad: [],
    lines: [],
    splits: splits.length,
    bytes: 0,
  };
  const locate = async (at: SourcePosition) => sourceOf(read).locate?.(step, at) ?? at;
  let columns: Columns = [];
  for (const split of splits) {
    for await (const item of readSplit(step, split, {
      codeDir,
      onBytes: (bytes) => (result.bytes += bytes),
    })) {
      if (item.kind === "bad") {
        result.bad.push({ ...(await locate(item.at)), error: item.error, text: item.text });
        continue;
      }
      for (const row of item.kind === "rows" ? item.rows : tableToRows(item.table)) result.rows.push(row);
      for (const run of item.runs) {
        const { row } = await locate(run);
        for (let at = 0; at < run.count; at++) result.lines.push(row + at);
      }
      result.tables.push(tableOf(item));
      columns = mergeColumns(
        columns,
        item.kind === "rows" && item.rows.length === 0 ? item.columns : columnsOf(result.tables.at(-1)!),
        "source",
      );
    }
  }
  return { ...result, types: Object.fromEntries(columns.map(({ name, type }) => [name, type])) };
}

function tableOf(item: Exclude<SourceItem, { kind: "bad" }>): Table {
  return item.kind === "table"
    ? item.table
    : rowsToTable(item.rows, { stage: "source", input: item.columns });
}

/** Runs one attempt of a sink's task. */
export async function stage(
  step: WriteStep,
  tables: (Table | Row[])[],
  task = 0,
  run = "run1",
  attempt = `a${task}`,
): Promise<CommittedFile[]> {
  const sink = await sinkOf(step.write).write(step, { run, attempt, task, codeDir: "/" });
  for (const table of tables)
    await sink.write(Array.isArray(table) ? rowsToTable(table, { stage: "sink" }) : table);
  return (await sink.finish()).map((file) => ({ ...file, task, origins: { source: [[task, task]] } }));
}

/** Stages each task's tables, compacts what needs it, and commits. */
export async function writeAll(
  write: Partial<WriteSpec>,
  tasks: (Table | Row[])[][],
  run = "run1",
  schema?: Columns,
): Promise<void> {
  const step = writeStep(write);
  let files: CommittedFile[] = [];
  for (const [task, tables] of tasks.entries()) files.push(...(await stage(step, tables, task, run)));
  for (const [index, compaction] of planCompactions(step.write, files, schema).entries()) {
    const task = tasks.length + index;
    const written = await sinkOf(step.write).compaction!.run({ ...step, kind: "compact" }, compaction, {
      run,
      attempt: `a${task}`,
      task,
      codeDir: "/",
    });
    files = files.filter(({ url }) => !compaction.files.some((old) => old.url === url));
    files.push(...written.map((file) => ({ ...file, task, origins: {} })));
  }
  await commitSink({ write: step.write, run, job: "job", files, schema });
}

/** Every name below a folder, relative to it. */
export async function namesIn(folder: string): Promise<string[]> {
  const names: string[] = [];
  for await (const page of storageFor(folder).list(folder))
    names.push(...page.map(({ url }) => relativeUrl(folder, url)));
  return names.sort();
}
