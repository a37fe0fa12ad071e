import { type MessagePort, parentPort, Worker, workerData } from "node:worker_threads";
import { joinBytes } from "../../storage/bytes.ts";
import { storeOf } from "../../storage/registry.ts";
import type { WriteOptions } from "../../storage/storage.ts";
import { addStorageUsage, type StorageUsage, takeStorageUsage } from "../../storage/usage.ts";
import { type Deferred, deferred } from "../../support/async.ts";
import { type Failure, JobError, toFailure } from "../../support/errors.ts";
import { type PartitionLocation, type PartitionStore, partitionStore, type StoreSettings } from "./store.ts";

type StoreRequest =
  | { kind: "read"; id: number; input: PartitionLocation }
  | { kind: "write"; id: number; name: string; bytes: Uint8Array; durable: boolean }
  | { kind: "abort"; id: number };

interface StoreReply {
  id: number;
  result?: Uint8Array | string;
  failure?: Failure;
  usage: StorageUsage[];
}

/**
 * The partition store, on a thread of its own. A socket moves only while its event loop turns, so on the main
 * thread every transfer would stall during a model's blocking call. Files need none: libuv has threads.
 */
export class ThreadedStore implements PartitionStore {
  readonly #thread: Worker;
  readonly #waiting = new Map<number, Deferred<StoreReply["result"]>>();
  #requests = 0;

  constructor(settings: StoreSettings) {
    // An error of the thread itself is left uncaught: it ends the worker, and the task runs again.
    this.#thread = new Worker(new URL(import.meta.url), { workerData: settings });
    this.#thread.on("message", (reply: StoreReply) => this.#settle(reply));
  }

  async read(input: PartitionLocation, signal: AbortSignal): Promise<Uint8Array> {
    return (await this.#ask({ kind: "read", id: this.#requests++, input }, [], signal)) as Uint8Array;
  }

  /** The pieces are views of memory that is still in use, so they cross as one copy. */
  async write(
    name: string,
    pieces: Uint8Array[],
    { signal, durable }: Required<WriteOptions>,
  ): Promise<string> {
    const bytes = joinBytes(pieces);
    const request = { kind: "write", id: this.#requests++, name, bytes, durable } as const;
    return (await this.#ask(request, [bytes.buffer], signal)) as string;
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

/** What runs on the thread. */
function serveRequests(port: MessagePort, store: PartitionStore): void {
  const running = new Map<number, AbortController>();
  async function serve(request: StoreRequest): Promise<void> {
    const { id } = request;
    if (request.kind === "abort") return running.get(id)?.abort();
    const controller = new AbortController();
    const { signal } = controller;
    running.set(id, controller);
    const work: Promise<StoreReply["result"]> =
      request.kind === "read"
        ? store.read(request.input, signal)
        : store.write(request.name, [request.bytes], { signal, durable: request.durable });
    const outcome: Pick<StoreReply, "result" | "failure"> = await work.then(
      (result) => ({ result }),
      (error: unknown) => ({ failure: toFailure(error) }),
    );
    running.delete(id);
    const transfer = outcome.result instanceof Uint8Array ? [outcome.result.buffer as ArrayBuffer] : [];
    port.postMessage({ id, ...outcome, usage: takeStorageUsage() } satisfies StoreReply, transfer);
  }
  port.on("message", (request: StoreRequest) => void serve(request));
}

if (parentPort) {
  const settings = workerData as StoreSettings;
  serveRequests(parentPort, partitionStore(settings));
  // The store's client loads while the main thread sets up its model.
  if (!settings.objectStore) await storeOf(settings.scratchUrl).preload?.();
}
