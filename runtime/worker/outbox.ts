import { estimateRowBytes, type TypeHints } from "../data/convert/rows.ts";
import type { Row } from "../data/types/model.ts";
import { MiB } from "../support/units.ts";
import type { Operator, RowChunk } from "./chunk.ts";
import { type Scope, SLICE_MS } from "./operators/scope.ts";
import { type Origin, Origins } from "./origins.ts";

const MAX_ROWS = 2048;
const MAX_BYTES = 2 * MiB;
/** While rows are smaller than this, only one in `SAMPLE_EVERY` is measured. */
const SMALL_ROW_BYTES = 1024;
const SAMPLE_EVERY = 16;

/** Gathers a step's output rows into chunks. They go on when there are enough, or when they have waited. */
export class Outbox {
  readonly #scope: Scope;
  readonly #next: Operator;
  #chunks: RowChunk[] = [];
  #open: RowChunk | undefined;
  /** The latest rows are `from` up to `to` of these input origins, and are not yet in the open chunk's. */
  #source: Origins | undefined;
  #from = 0;
  #to = 0;
  #rows = 0;
  #bytes = 0;
  #rowBytes = 0;
  #dueAt = performance.now() + SLICE_MS;
  #timer: NodeJS.Timeout | undefined;
  #sending: Promise<void> | undefined;

  constructor(scope: Scope, next: Operator) {
    this.#scope = scope;
    this.#next = next;
  }

  get isDue(): boolean {
    if (this.#sending || this.#rows >= MAX_ROWS || this.#bytes >= MAX_BYTES) return true;
    return performance.now() > this.#dueAt;
  }

  /** Adds the one output of row `index` of `origins`. */
  add(row: Row, hints: TypeHints, origins: Origins, index: number): void {
    const chunk = this.#chunkFor(hints);
    if (origins !== this.#source || index !== this.#to) {
      this.#settleOrigins();
      this.#source = origins;
      this.#from = index;
    }
    this.#to = index + 1;
    this.#addRow(chunk, row);
  }

  /** Adds outputs of one row, of which `before` came earlier. */
  addChildren(rows: Row[], hints: TypeHints, parent: Origin, before: number): void {
    const chunk = this.#chunkFor(hints);
    chunk.origins.appendChildren(parent, before, rows.length);
    for (const row of rows) this.#addRow(chunk, row);
  }

  /** Sends the rows soon even if the step is then waiting for a call. */
  flushSoon(): void {
    if (this.#rows === 0) return;
    this.#timer ??= setTimeout(() => {
      this.flush().catch((error: unknown) => this.#scope.stop(error));
    }, SLICE_MS);
  }

  async flush(): Promise<void> {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    while (this.#sending) await this.#sending;
    this.#settleOrigins();
    const chunks = this.#chunks;
    this.#chunks = [];
    this.#open = undefined;
    this.#rows = this.#bytes = 0;
    await (this.#sending = this.#send(chunks));
  }

  async #send(chunks: RowChunk[]): Promise<void> {
    for (const chunk of chunks) await this.#next.push(chunk);
    await this.#scope.yieldTurn();
    this.#dueAt = performance.now() + SLICE_MS;
    this.#sending = undefined;
  }

  #chunkFor(hints: TypeHints): RowChunk {
    if (this.#open?.hints === hints) return this.#open;
    this.#settleOrigins();
    this.#open = { rows: [], hints, origins: new Origins() };
    this.#chunks.push(this.#open);
    return this.#open;
  }

  #addRow(chunk: RowChunk, row: Row): void {
    chunk.rows.push(row);
    if (this.#rows++ % SAMPLE_EVERY === 0 || this.#rowBytes > SMALL_ROW_BYTES) {
      this.#rowBytes = estimateRowBytes(row);
    }
    this.#bytes += this.#rowBytes;
  }

  #settleOrigins(): void {
    if (this.#source) this.#open!.origins.append(this.#source, this.#from, this.#to);
    this.#source = undefined;
  }
}
