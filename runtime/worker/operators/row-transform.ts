import { estimateRowBytes, tableToRows, type TypeHints } from "../../data/convert/rows.ts";
import { columnsOf, rowsWithin } from "../../data/convert/table.ts";
import { sameColumns } from "../../data/types/merge.ts";
import type { Columns, Row } from "../../data/types/model.ts";
import { type Chunk, declaredColumns, type RowChunk, sliceChunk, tableOf } from "../chunk.ts";
import { faultOfVerdict } from "../failures/bad-rows.ts";
import type { Content } from "../failures/dead-letters.ts";
import { Outbox } from "../outbox.ts";
import { Call } from "./call.ts";
import { checkRow, checkSequence } from "./results.ts";
import { Transform } from "./transform.ts";

/** A table becomes objects this many rows at a time. */
const SLICE_ROWS = 2048;
const SLICE_BYTES = 4 * 2 ** 20;
/** Rows to blame at once for a crash of a step that runs one call at a time. */
const BLAME_ROWS = 1024;

/** A filter's outputs are its verdicts. */
type Item = Row | boolean;
type RowCall = Call<Row, Item>;

/** `map`, `flatMap` and `filter`. */
export class RowStep extends Transform<Row, Item> {
  readonly slack = this.step.concurrency > 1 ? this.step.concurrency : BLAME_ROWS;
  readonly #outbox = new Outbox(this.scope, this.next);
  readonly #declared = declaredColumns(this.step.schema) && this.step.schema;
  readonly #mayRepeat = this.step.retries > 0 || this.step.skip !== undefined;
  #hints: TypeHints = { stage: this.name, declared: this.#declared };
  /** The hints for the outputs of calls in flight, by their input's columns. */
  readonly #hintsByColumns = new WeakMap<Columns, TypeHints>();

  async push(chunk: Chunk): Promise<void> {
    // The step before promised its `schema`, whether or not it is fused with this one.
    if ("rows" in chunk && !chunk.hints.declared) await this.#pushRows(chunk);
    else await this.#pushTable({ table: tableOf(chunk), origins: chunk.origins });
    // The next input may be long in coming.
    await this.flush();
  }

  async end(columns: Columns | undefined): Promise<void> {
    await this.drain();
    const keepsColumns = this.step.kind === "filter" && !this.#declared;
    await this.next.end(keepsColumns ? columns : declaredColumns(this.step.schema));
  }

  /** A function may change its row, which a second call or a dead letter must not see. */
  argumentOf(row: Row): Row {
    return this.#mayRepeat ? { ...row } : row;
  }

  isSequence(result: unknown): boolean {
    return this.step.kind === "flatMap" && checkSequence(result);
  }

  accept(output: unknown, _call: RowCall, isYielded: boolean): Item {
    if (this.step.kind === "filter") return Boolean(output);
    const row = this.guard.protect(checkRow(output, this.step.kind));
    // A generator may fill one object again and again.
    return isYielded ? { ...row } : row;
  }

  bytesOf(item: Item): number {
    return estimateRowBytes(item as Row);
  }

  protected collect(call: RowCall): boolean {
    const outbox = this.#outbox;
    const { items } = call;
    if (items.length > 0) {
      const hints =
        call.columns === this.#hints.input ? this.#hints : this.#hintsByColumns.get(call.columns!)!;
      if (this.step.kind === "flatMap") {
        this.rowsGiven += items.length;
        outbox.addChildren(call.take() as Row[], hints, call.origin, call.emitted - items.length);
      } else if (items[0] !== false) {
        this.rowsGiven++;
        outbox.add(items[0] === true ? call.input : items[0]!, hints, call.origins, call.index);
      }
    }
    if (call.state === "running" && !this.isolated) outbox.flushSoon();
    return outbox.isDue;
  }

  protected flush(): Promise<void> {
    return this.#outbox.flush();
  }

  protected recover(call: RowCall): Promise<void> {
    const { first, origin, error, emitted } = call;
    return this.badRows.reject(first, origin, this.badRows.faultOf(error), this.#contentOf(call), emitted);
  }

  #contentOf({ input, columns }: RowCall): Content {
    return { row: input, hints: { stage: this.name, input: columns } };
  }

  async #pushTable(chunk: Chunk): Promise<void> {
    const hints = { stage: this.name, input: columnsOf(tableOf(chunk)) };
    const total = chunk.origins.length;
    for (let from = 0; from < total;) {
      let slice = sliceChunk(chunk, from, Math.min(total, from + SLICE_ROWS));
      slice = sliceChunk(slice, 0, Math.max(1, rowsWithin(tableOf(slice), SLICE_BYTES)));
      from += slice.origins.length;
      await this.#pushRows({ rows: tableToRows(tableOf(slice)), hints, origins: slice.origins });
    }
  }

  async #pushRows({ rows, hints, origins }: RowChunk): Promise<void> {
    const columns = this.#useColumns(hints.input ?? []);
    const hasHistory = this.badRows.recorded.size > 0 || !this.suspects.isEmpty;
    for (let index = 0; index < rows.length; index++) {
      const call = new Call<Row, Item>(this, rows[index]!, this.rowsSeen++, 1, origins, index, columns);
      const waiting = hasHistory ? this.#submitAgain(call) : this.submit(call);
      if (waiting) await waiting;
    }
  }

  /** Equal columns get the same hints object, so that their rows are converted together. */
  #useColumns(input: Columns): Columns {
    if (this.#hints.input && sameColumns(this.#hints.input, input)) return this.#hints.input;
    this.#hints = { stage: this.name, input, declared: this.#declared };
    this.#hintsByColumns.set(input, this.#hints);
    return input;
  }

  /** Submits a row of which earlier attempts may have something to say. */
  async #submitAgain(call: RowCall): Promise<void> {
    const { badRows, suspects } = this;
    badRows.checkRecorded(call.first, () => this.#contentOf(call));
    const print = suspects.isEmpty ? undefined : badRows.printOf(this.#contentOf(call));
    const verdict = badRows.recorded.has(call.first) ? undefined : suspects.rowVerdict(call.first, print);
    if (verdict) {
      const fault = faultOfVerdict(verdict);
      await badRows.reject(call.first, call.origin, fault, this.#contentOf(call), verdict.emitted);
    }
    call.maxItems = badRows.recorded.get(call.first) ?? Infinity;
    if (call.maxItems === 0) return;
    if (!suspects.shouldIsolate(call.first, 1, this.step.concurrency > 1)) return this.submit(call);
    await this.isolate(() => this.submit(call), print);
  }
}
