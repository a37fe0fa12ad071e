import { pruneFolders } from "../../../storage/real-paths.ts";
import { storageFor } from "../../../storage/registry.ts";
import { forEachConcurrently } from "../../../support/async.ts";
import { type FileSinkSpec, stagingFolder } from "../layout/paths.ts";
import type { Lock } from "./lock.ts";

const CHANGES_IN_FLIGHT = 32;

/** The size of each staged file of a run, by URL. */
export async function listStaged(write: FileSinkSpec, run: string): Promise<Map<string, number>> {
  const sizes = new Map<string, number>();
  for await (const page of storageFor(write.path, write.secretName).list(stagingFolder(write, run)))
    for (const { url, size } of page) sizes.set(url, size);
  return sizes;
}

/** Makes many changes at once. After a failure it waits for those in flight, so that none outlasts the lock. */
export async function changeEach<T>(
  lock: Lock,
  items: T[],
  change: (item: T) => Promise<void>,
): Promise<void> {
  const errors: unknown[] = [];
  async function* whileHeld() {
    for (const item of items) {
      await lock.check().catch((error: unknown) => errors.push(error));
      if (errors.length > 0) return;
      yield item;
    }
  }
  await forEachConcurrently(whileHeld(), CHANGES_IN_FLIGHT, (item) =>
    change(item).catch((error: unknown) => errors.push(error)),
  );
  if (errors.length > 0) throw errors[0];
}

export async function removeFiles(lock: Lock, urls: string[]): Promise<void> {
  if (urls.length === 0) return;
  await lock.check();
  await lock.storage.remove(urls);
  pruneFolders(lock.write.path, urls);
}
