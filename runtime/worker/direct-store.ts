import type { ObjectStoreAccess } from "../protocol/work.ts";
import { hasReason } from "../storage/errors.ts";
import { baseName, joinUrl } from "../storage/url.ts";
import { JobError, messageOf } from "../support/errors.ts";
import { PartitionClient } from "./partitions/object-store-client.ts";
import type { PartitionStore } from "./partitions/store.ts";

/**
 * Gives partitions to the worker's executor, and fetches them from theirs. A partition that is not in memory is in
 * `storage`, under the same location, so a reader need not know whether it has been spilled meanwhile.
 */
export function directStore(
  scratchUrl: string,
  own: ObjectStoreAccess,
  storage: PartitionStore,
): PartitionStore {
  const client = new PartitionClient(own.key);
  return {
    async write(name, pieces, options) {
      const { durable, signal } = options;
      const isHeld = !durable && (await client.put(own.address, name, pieces, signal).catch(() => false));
      signal.throwIfAborted();
      return isHeld ? joinUrl(scratchUrl, name) : storage.write(name, pieces, options);
    },
    async read(input, signal) {
      const { objectStore, location, bytes } = input;
      let fault: string | undefined;
      try {
        const file = objectStore && (await client.get(objectStore, baseName(location), bytes, signal));
        if (file) return file;
      } catch (error) {
        signal.throwIfAborted();
        fault = messageOf(error);
      }
      return storage.read(input, signal).catch((error: unknown) => {
        if (fault === undefined || !hasReason(error, "ObjectNotFound")) throw error;
        throw new JobError(
          "ObjectStoreUnreachable",
          `Cannot fetch a partition from ${objectStore}: ${fault}.`,
        );
      });
    },
  };
}
