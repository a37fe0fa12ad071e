import type { SkippedRow } from "../protocol/work.ts";
import { totalLength } from "../storage/bytes.ts";
import { storageFor } from "../storage/registry.ts";
import { joinUrl } from "../storage/url.ts";
import { MiB } from "../support/units.ts";
import type { Host } from "./operators/scope.ts";

const FLUSH_MS = 500;
const FLUSH_BYTES = 4 * MiB;
const FLUSH_ROWS = 4096;

/** Stores an attempt's dead letters a few at a time, and tells the driver of each row once its letter is safe. */
export class SkipLog {
  readonly #host: Pick<Host, "context" | "report">;
  readonly #attempt: string;
  readonly #signal: AbortSignal;
  readonly #onError: (error: unknown) => void;
  #rows: SkippedRow[] = [];
  #pieces: Uint8Array[] = [];
  #bytes = 0;
  #objects = 0;
  #timer: NodeJS.Timeout | undefined;
  #flushing: Promise<void> | undefined;

  constructor(host: Host, attempt: string, signal: AbortSignal, onError: (error: unknown) => void) {
    this.#host = host;
    this.#attempt = attempt;
    this.#signal = signal;
    this.#onError = onError;
  }

  /** `letter` is its line of the dead-letter file. */
  async add(row: SkippedRow, letter?: Uint8Array[]): Promise<void> {
    if (!letter) return this.#report([row]);
    const start = this.#bytes;
    this.#bytes += totalLength(letter);
    this.#pieces.push(...letter);
    this.#rows.push({ ...row, letter: { name: this.#name, start, end: this.#bytes } });
    // The next row may end the worker too, and the driver must see that the task is getting on.
    if (row.crashed || this.#bytes >= FLUSH_BYTES || this.#rows.length >= FLUSH_ROWS) return this.flush();
    this.#timer ??= setTimeout(() => void this.flush()?.catch(this.#onError), FLUSH_MS);
  }

  /** Must have ended before any output that leaves out one of the rows is reported. */
  flush(): Promise<void> | undefined {
    if (this.#rows.length === 0) return this.#flushing;
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const url = joinUrl(this.#host.context.lettersUrl, this.#name);
    const [rows, pieces, earlier] = [this.#rows, this.#pieces, this.#flushing];
    [this.#rows, this.#pieces, this.#bytes] = [[], [], 0];
    this.#objects++;
    const write = async () => {
      await earlier;
      await storageFor(url).write(url, Buffer.concat(pieces), { durable: true, signal: this.#signal });
      this.#report(rows);
    };
    return (this.#flushing = write());
  }

  get #name(): string {
    return `${this.#attempt}-${this.#objects}.jsonl`;
  }

  #report(rows: SkippedRow[]): void {
    this.#signal.throwIfAborted();
    this.#host.report({ kind: "skipped", attempt: this.#attempt, rows });
  }
}
