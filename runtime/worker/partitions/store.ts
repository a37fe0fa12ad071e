import type { InputSlice, RunContext } from "../../protocol/work.ts";
import { storageFor } from "../../storage/registry.ts";
import type { WriteOptions } from "../../storage/storage.ts";
import { directStore } from "../direct-store.ts";

export type Whereabouts = Pick<InputSlice, "location" | "bytes" | "objectStore">;
export type StoreSettings = Pick<RunContext, "scratchUrl" | "objectStore">;

/** Where partitions wait between stages. */
export interface PartitionStore {
  /** Stores a partition under a name that is unique in the run, and returns its location. One that is `durable` cannot be made again. */
  write(name: string, pieces: Uint8Array[], options: Required<WriteOptions>): Promise<string>;
  /** Fails with the reason `ObjectNotFound` or `ObjectStoreUnreachable` when the partition is gone. */
  read(input: Whereabouts, signal: AbortSignal): Promise<Uint8Array>;
}

export function partitionStore({ scratchUrl, objectStore }: StoreSettings): PartitionStore {
  const storage = scratchStore(scratchUrl);
  return objectStore ? directStore(scratchUrl, objectStore, storage) : storage;
}

/** Keeps partitions in a folder or under an S3 prefix. */
function scratchStore(scratchUrl: string): PartitionStore {
  const folder = scratchUrl.endsWith("/") ? scratchUrl : `${scratchUrl}/`;
  return {
    async write(name, pieces, options) {
      await storageFor(folder).write(folder + name, pieces, options);
      return folder + name;
    },
    read: ({ location }, signal) => storageFor(location).read(location, { signal }),
  };
}
