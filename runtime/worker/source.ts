import { setTimeout as sleep } from "node:timers/promises";
import { sameColumns } from "../arrow/merge.ts";
import type { Columns } from "../arrow/model.ts";
import type { TypeHints } from "../arrow/rows.ts";
import { columnsOf, toTable } from "../arrow/table.ts";
import type { SourceItem } from "../formats/format.ts";
import type { ReadStep } from "../plan/plan.ts";
import { JobError } from "../support/errors.ts";
import { BadRows } from "./bad-rows.ts";
import { backoffMs, timeoutError } from "./call.ts";
import { type Chunk, declaredColumns, locateValueError, type Operator } from "./chunk.ts";
import { taskContext } from "./context.ts";
import { Origins } from "./origins.ts";
import type { Scope } from "./scope.ts";

let reader: Promise<typeof import("../formats/read.ts")> | undefined;

/** Reads the attempt's split into a chain. */
export class Source {
  readonly #scope: Scope;
  readonly #step: ReadStep;
  readonly #badRows: BadRows;
  #items: AsyncGenerator<SourceItem> | undefined;
  #first: Promise<IteratorResult<SourceItem>> | undefined;
  #itemsSeen = 0;
  #badSeen = 0;
  #hints: TypeHints | undefined;
  #columns: Columns | undefined;

  constructor(scope: Scope, step: ReadStep) {
    this.#scope = scope;
    this.#step = step;
    this.#badRows = new BadRows(scope, step);
    scope.onStop(() => this.#close());
  }

  /** Begins to read while an earlier attempt still computes. A custom source is a user's code, and waits its turn. */
  prefetch(): void {
    if (this.#step.read.module) return;
    this.#first = this.#next();
    this.#first.catch(() => {});
  }

  async feed(chain: Operator): Promise<void> {
    const { meter } = this.#scope;
    for (let next = this.#first; ; next = undefined) {
      const result = await meter.fetching.whileIdle(() => next ?? this.#next());
      if (result.done) break;
      if (result.value.kind === "bad") {
        await this.#reject(result.value);
      } else {
        const chunk = this.#chunkOf(result.value);
        meter.steps[0]!.rowsIn += chunk.origins.length;
        if (chunk.origins.length > 0) await chain.push(chunk);
      }
      await this.#scope.checkpoint();
    }
    await chain.end(this.#columns ?? declaredColumns(this.#step.schema));
  }

  #chunkOf(item: Exclude<SourceItem, { kind: "bad" }>): Chunk {
    const { name: stage, schema } = this.#step;
    const origins = Origins.ofSource(stage, item.runs);
    const declared = declaredColumns(schema) && schema;
    if (item.kind === "rows") {
      if (!this.#hints || !sameColumns(this.#hints.input!, item.columns)) {
        this.#hints = { stage, input: item.columns, declared };
      }
      if (item.columns.length > 0) this.#columns = item.columns;
      return { rows: item.rows, hints: this.#hints, origins };
    }
    try {
      const table = declared ? toTable(item.table, { stage, declared }) : item.table;
      if (table.numCols > 0) this.#columns = columnsOf(table);
      return { table, origins };
    } catch (error) {
      throw locateValueError(error, origins);
    }
  }

  async #reject({ at, error, text }: SourceItem & { kind: "bad" }): Promise<void> {
    const key = this.#badSeen++;
    this.#scope.meter.steps[0]!.rowsIn++;
    if (this.#badRows.recorded.has(key)) return;
    const file = { stage: this.#step.name, source: at.source, afterByte: at.afterByte };
    const fault = { reason: "BadInput", message: error };
    await this.#badRows.reject(key, { file, row: at.row, branch: 0 }, fault, { data: text });
  }

  /** Storage retries by itself. A custom source that fails is started again, and what it gave is passed over. */
  async #next(): Promise<IteratorResult<SourceItem>> {
    const { name, read, retries } = this.#step;
    const { signal, meter } = this.#scope;
    for (let failures = 1; ; failures++) {
      try {
        const items = this.#items ?? (await this.#open());
        const next = await this.#inTime(items.next());
        this.#itemsSeen++;
        return next;
      } catch (error) {
        this.#close();
        signal.throwIfAborted();
        if (!read.module || failures > retries) {
          const { reason, message } = this.#badRows.faultOf(error);
          if (message.includes(`Stage "${name}"`)) throw error;
          throw new JobError(reason, `Stage "${name}" failed to read: ${message}`, { cause: error });
        }
        meter.steps[0]!.retries++;
        await sleep(backoffMs(failures), undefined, { signal });
      }
    }
  }

  async #open(): Promise<AsyncGenerator<SourceItem>> {
    const { host, attempt, signal, meter } = this.#scope;
    const { readSplit } = await (reader ??= import("../formats/read.ts"));
    signal.throwIfAborted();
    const items = (this.#items = readSplit(this.#step, attempt.split!, {
      codeDir: host.context.codeDir,
      signal,
      onBytes: (bytes) => (meter.bytesIn += bytes),
      context: this.#step.read.module ? taskContext(this.#scope, this.#step) : undefined,
    }));
    for (let passed = 0; passed < this.#itemsSeen; passed++) await this.#inTime(items.next());
    return items;
  }

  #inTime<T>(promise: Promise<T>): Promise<T> {
    const { read, timeoutSeconds } = this.#step;
    if (!read.module || !timeoutSeconds) return promise;
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(timeoutError(timeoutSeconds)), timeoutSeconds * 1000);
      void promise.then(resolve, reject).finally(() => clearTimeout(timer));
    });
  }

  #close(): void {
    this.#items?.return(undefined).catch(() => {});
    this.#items = undefined;
  }
}
