import { totalLength } from "../../storage/bytes.ts";
import { storageFor } from "../../storage/registry.ts";
import type { Body } from "../../storage/storage.ts";
import { type Deferred, deferred } from "../../support/async.ts";
import { MiB } from "../../support/units.ts";

/** A file that ends before this size is sent in one request. Past it, this much may wait to be sent. */
const HELD_BYTES = 8 * MiB;

/** Writes one object from pieces that are pushed to it, while the next are being made. */
export class Upload {
  readonly url: string;
  bytes = 0;
  readonly #secretName: string | undefined;
  readonly #durable: boolean;
  readonly #stop = new AbortController();
  #pieces: Uint8Array[] = [];
  #ended = false;
  #writing: Promise<void> | undefined;
  #filled: Deferred<void> = deferred();
  #drained: Deferred<void> = deferred();

  constructor(url: string, secretName: string | undefined, durable: boolean) {
    this.url = url;
    this.#secretName = secretName;
    this.#durable = durable;
  }

  async push(pieces: Uint8Array[]): Promise<void> {
    this.#stop.signal.throwIfAborted();
    for (const piece of pieces) this.#pieces.push(piece);
    this.bytes += totalLength(pieces);
    const isFull = totalLength(this.#pieces) >= HELD_BYTES;
    if (!this.#writing && !isFull) return;
    const drained = this.#drained.promise;
    this.#writing ??= this.#write(this.#body());
    this.#filled.resolve();
    if (isFull) await Promise.race([drained, this.#writing]);
  }

  async end(): Promise<void> {
    this.#ended = true;
    this.#filled.resolve();
    await (this.#writing ??= this.#write(this.#pieces));
  }

  /** Leaves neither an object nor an unfinished upload, unless it had already ended. */
  async abort(): Promise<void> {
    this.#stop.abort();
    this.#filled.resolve();
    await this.#writing?.catch(() => {});
  }

  #write(body: Body): Promise<void> {
    const options = { durable: this.#durable, signal: this.#stop.signal };
    const writing = storageFor(this.url, this.#secretName).write(this.url, body, options);
    // A failure is raised by a later `push` or by `end`.
    writing.catch(() => {});
    return writing;
  }

  async *#body(): AsyncGenerator<Uint8Array> {
    while (!this.#ended || this.#pieces.length > 0) {
      await this.#filled.promise;
      this.#stop.signal.throwIfAborted();
      if (!this.#ended) this.#filled = deferred();
      const pieces = this.#pieces.splice(0);
      this.#drained.resolve();
      this.#drained = deferred();
      yield* pieces;
    }
    this.#stop.signal.throwIfAborted();
  }
}
