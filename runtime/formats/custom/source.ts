import { isDeepStrictEqual } from "node:util";
import type { Row } from "../../arrow/model.ts";
import type { ReadStep } from "../../plan/plan.ts";
import type { Context } from "../../protocol/stage-function.ts";
import type { Split } from "../../protocol/work.ts";
import { JobError, truncate } from "../../support/errors.ts";
import { formatBytes, MiB } from "../../support/units.ts";
import type { SourceItem } from "../format.ts";
import { MAX_CUSTOM_SPLIT_BYTES } from "../limits.ts";
import { backOff, callCustom, inTime, loadCustom } from "./calls.ts";
import { contextOf, type CustomOptions } from "./context.ts";

const MAX_ITEM_ROWS = 1024;
const MAX_SPLITS = 1_000_000;

type Many<T> = Iterable<T> | AsyncIterable<T>;

/** What a `read` stage's module exports, as an object or a class. */
export interface CustomSource<Part = unknown> {
  /** JSON values, each of which becomes a task. Runs once, in the driver. */
  splits(ctx: Context): Many<Part> | Promise<Many<Part>>;
  /** Rows or Arrow tables. It must give the same ones each time, since a lost task runs again. */
  read(split: Part, ctx: Context): unknown;
}

interface CustomPart {
  index: number;
  value: unknown;
}

async function loadSource(step: ReadStep, codeDir: string): Promise<CustomSource> {
  const source = Object(await loadCustom(step, codeDir)) as Partial<CustomSource>;
  if (typeof source.splits === "function" && typeof source.read === "function") return source as CustomSource;
  throw invalid(
    step,
    `${step.read.module} must export an object or a class with splits(ctx) and read(split, ctx).`,
  );
}

function invalid(step: ReadStep, problem: string): JobError {
  return new JobError("InvalidSource", `Stage "${step.name}": ${problem}`);
}

export async function listCustom(step: ReadStep, codeDir: string, signal?: AbortSignal): Promise<Split[]> {
  const source = await loadSource(step, codeDir);
  const values = await callCustom(step, "splits()", { codeDir, signal }, async (own) => {
    const all: unknown[] = [];
    for await (const value of await source.splits(contextOf(step, { codeDir, signal: own }))) {
      if (all.push(value) > MAX_SPLITS)
        throw new Error(`it gave over ${MAX_SPLITS} splits, which is the limit`);
    }
    return all;
  });
  return values.map((value, index) => ({
    files: [],
    part: { index, value: checked(step, value, index) } satisfies CustomPart,
  }));
}

/** A split reaches its worker as JSON, which would silently change a date or a bigint. */
function checked(step: ReadStep, value: unknown, index: number): unknown {
  const isPlain = (item: unknown) =>
    typeof item === "object"
      ? item === null || Array.isArray(item) || isDeepStrictEqual({ ...item }, item)
      : ["string", "boolean", "undefined"].includes(typeof item) || Number.isFinite(item);
  const text = JSON.stringify(value, function (this: Record<string, unknown>, key, item: unknown) {
    if (isPlain(this[key])) return item;
    throw invalid(
      step,
      `split ${index} has a value that JSON cannot hold${key && ` under "${key}"`}. Give it as text or a number.`,
    );
  });
  if (text === undefined || text.length <= MAX_CUSTOM_SPLIT_BYTES) return value;
  throw invalid(
    step,
    `split ${index} is over ${formatBytes(MAX_CUSTOM_SPLIT_BYTES)} as JSON. A split should say where rows are, not hold them.`,
  );
}

export async function* readCustom(
  step: ReadStep,
  split: Split,
  options: CustomOptions,
): AsyncGenerator<SourceItem> {
  const { index, value } = split.part as CustomPart;
  const [{ estimateRowBytes }, { isTable }] = await Promise.all([
    import("../../arrow/rows.ts"),
    import("../../arrow/table.ts"),
  ]);
  const source = `${step.name} split ${index}`;
  let [rows, bytes, given] = [[] as Row[], 0, 0];
  const runsOf = (count: number) => (count > 0 ? [{ source, row: (given += count) - count + 1, count }] : []);
  const take = (): SourceItem => {
    const item: SourceItem = { kind: "rows", rows, columns: [], runs: runsOf(rows.length) };
    [rows, bytes] = [[], 0];
    return item;
  };
  for await (const item of resumed(step, await loadSource(step, options.codeDir), value, options)) {
    if (isTable(item)) {
      if (rows.length > 0) yield take();
      yield { kind: "table", table: item, runs: runsOf(item.numRows) };
      continue;
    }
    for (const row of Array.isArray(item) ? item : [item]) {
      if (typeof row !== "object" || row === null || Array.isArray(row)) {
        throw invalid(
          step,
          `read() gave ${truncate(String(row), 80)} where a row should be. A row is an object, such as { value }.`,
        );
      }
      // A copy, since a generator may fill the same object again.
      rows.push({ ...row });
      bytes += estimateRowBytes(row);
      // Items start small, so that the first rows of a slow source are not kept waiting.
      if (bytes >= MiB || rows.length >= Math.min(MAX_ITEM_ROWS, given + 1)) yield take();
    }
  }
  yield take();
}

/** What `read` gives. After a failure it starts again, and passes over what it had given. */
async function* resumed(step: ReadStep, source: CustomSource, split: unknown, options: CustomOptions) {
  let given = 0;
  for (let tries = 1; ; tries++) {
    const stop = new AbortController();
    const items = itemsOf(() => source.read(split, contextOf(step, { ...options, signal: stop.signal })));
    const abort = () => stop.abort();
    options.signal?.addEventListener("abort", abort);
    try {
      for (let seen = 0; ; seen++) {
        const next = await (step.timeoutSeconds
          ? inTime(step, options.signal, () => items.next())
          : items.next());
        if (next.done) return;
        if (seen < given) continue;
        given++;
        yield next.value;
      }
    } catch (error) {
      abort();
      await backOff(step, `read(${truncate(JSON.stringify(split) ?? "", 200)})`, error, tries, options);
    } finally {
      options.signal?.removeEventListener("abort", abort);
      // Lets the source close what it opened, without waiting for one that hangs.
      items.return().catch(() => {});
    }
  }
}

async function* itemsOf(read: () => unknown): AsyncGenerator<unknown, void> {
  const { isTable } = await import("../../arrow/table.ts");
  const result = await read();
  const isMany =
    typeof result === "object" &&
    result !== null &&
    (Symbol.iterator in result || Symbol.asyncIterator in result);
  if (isMany && !isTable(result) && !Array.isArray(result)) yield* result as Many<unknown>;
  else if (Array.isArray(result) && result.some(isTable)) yield* result;
  else yield result;
}
