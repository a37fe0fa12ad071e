import { randomUUID } from "node:crypto";
import { conditionalWritesUnsupported } from "./errors.ts";
import { storageFor } from "./registry.ts";
import { joinUrl } from "./url.ts";

/** Fails unless the store refuses to create an object twice. Some accept the condition and ignore it. */
export async function checkConditionalWrites(folderUrl: string): Promise<void> {
  const storage = storageFor(folderUrl);
  const url = joinUrl(folderUrl, `_probe-${randomUUID()}`);
  const first = await storage.create(url, Uint8Array.of(1));
  const second = await storage.create(url, Uint8Array.of(2));
  await storage.remove([url]);
  if (!first || second) throw conditionalWritesUnsupported(folderUrl);
}
