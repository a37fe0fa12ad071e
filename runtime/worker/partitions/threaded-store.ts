import { Worker } from "node:worker_threads";
import type { StorageUsage, WriteOptions } from "../../storage/storage.ts";
import { type Deferred, deferred } from "../../support/async.ts";
import { entryPath } from "../../support/entry.ts";
import { type Failure, JobError } from "../../support/errors.ts";
import { addStorageUsage } from "../storage-usage.ts";
import type { PartitionStore, StoreSettings, Whereabouts } from "./store.ts";

export type StoreRequest =
  | { kind: "read"; id: number; input: Whereabouts }
  | { kind: "write"; id: number; name: string; bytes: Uint8Array; durable: boolean }
  | { kind: "abort"; id: number };

export interface StoreReply {
  id: number;
  result?: Uint8Array | string;
  failure?: Failure;
  usage: StorageUsage[];
}

/**
 * The scratch store, on a thread of its own. A socket moves only while its event loop turns, so on the main
 * thread every transfer would stand still during a model's blocking call. Files need none: libuv has threads.
 */
export class ThreadedStore implements PartitionStore {
  readonly #thread: Worker;
  readonly #waiting = new Map<number, Deferred<StoreReply["result"]>>();
  #requests = 0;

  constructor(settings: StoreSettings) {
    // An error of the thread itself is left uncaught: it ends the worker, and the task runs again.
    this.#thread = new Worker(entryPath("worker/store-thread"), { workerData: settings });
    this.#thread.on("message", (reply: StoreReply) => this.#settle(reply));
  }

  async read(input: Whereabouts, signal: AbortSignal): Promise<Uint8Array> {
    return (await this.#ask({ kind: "read", id: this.#requests++, input }, [], signal)) as Uint8Array;
  }

  /** The pieces are views of memory that is still in use, so they cross as one copy. */
  async write(
    name: string,
    pieces: Uint8Array[],
    { signal, durable }: Required<WriteOptions>,
  ): Promise<string> {
    const bytes = Buffer.allocUnsafeSlow(pieces.reduce((sum, piece) => sum + piece.length, 0));
    pieces.reduce((at, piece) => (bytes.set(piece, at), at + piece.length), 0);
    return (await this.#ask(
      { kind: "write", id: this.#requests++, name, bytes, durable },
      [bytes.buffer],
      signal,
    )) as string;
  }

  async #ask(
    request: StoreRequest,
    transfer: ArrayBuffer[],
    signal: AbortSignal,
  ): Promise<StoreReply["result"]> {
    signal.throwIfAborted();
    const reply = deferred<StoreReply["result"]>();
    const abort = () => this.#thread.postMessage({ kind: "abort", id: request.id } satisfies StoreRequest);
    this.#waiting.set(request.id, reply);
    this.#thread.postMessage(request, transfer);
    signal.addEventListener("abort", abort);
    try {
      return await reply.promise;
    } finally {
      signal.removeEventListener("abort", abort);
      this.#waiting.delete(request.id);
    }
  }

  #settle({ id, result, failure, usage }: StoreReply): void {
    addStorageUsage(usage);
    const reply = this.#waiting.get(id);
    if (failure) reply?.reject(new JobError(failure.reason, failure.message));
    else reply?.resolve(result);
  }
}
