import { objectNotFound } from "./errors.ts";
import { storageFor } from "./registry.ts";

/** An object in any storage, opened by `ctx.open`. */
export interface OpenedObject {
  size(): Promise<number>;
  /** Bytes `start` up to `end`; all of them by default. */
  read(start?: number, end?: number): Promise<Uint8Array>;
  stream(start?: number, end?: number): AsyncIterable<Uint8Array>;
}

export function openObject(url: string, signal?: AbortSignal, secretName?: string): OpenedObject {
  const storage = storageFor(url, secretName);
  return {
    async size() {
      const info = await storage.stat(url);
      if (!info) throw objectNotFound(url);
      return info.size;
    },
    read: (start, end) => storage.read(url, { start, end, signal }),
    stream: (start, end) => storage.stream(url, { start, end, signal }),
  };
}
