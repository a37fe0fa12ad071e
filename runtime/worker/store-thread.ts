import { parentPort, workerData } from "node:worker_threads";
import { takeStorageUsage } from "../storage/registry.ts";
import { toFailure } from "../support/errors.ts";
import { partitionStore, type StoreSettings } from "./partitions/store.ts";
import type { StoreReply, StoreRequest } from "./partitions/threaded-store.ts";

const port = parentPort!;
const settings = workerData as StoreSettings;
const store = partitionStore(settings);
const running = new Map<number, AbortController>();

async function serve(request: StoreRequest): Promise<void> {
  const { id } = request;
  if (request.kind === "abort") return running.get(id)?.abort();
  const controller = new AbortController();
  running.set(id, controller);
  const work: Promise<StoreReply["result"]> =
    request.kind === "read"
      ? store.read(request.input, controller.signal)
      : store.write(request.name, [request.bytes], { signal: controller.signal, durable: request.durable });
  const outcome: Pick<StoreReply, "result" | "failure"> = await work.then(
    (result) => ({ result }),
    (error: unknown) => ({ failure: toFailure(error) }),
  );
  running.delete(id);
  const transfer = outcome.result instanceof Uint8Array ? [outcome.result.buffer as ArrayBuffer] : [];
  port.postMessage({ id, ...outcome, usage: takeStorageUsage() } satisfies StoreReply, transfer);
}

port.on("message", (request: StoreRequest) => void serve(request));
// The S3 client loads while the main thread sets up its model.
if (!settings.objectStore) await import("../storage/s3/store.ts");
