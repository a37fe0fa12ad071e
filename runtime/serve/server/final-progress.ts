import { storageFor } from "../../storage/registry.ts";
import { joinUrl } from "../../storage/url.ts";
import { forEachConcurrently } from "../../support/async.ts";
import { JobError } from "../../support/errors.ts";
import { type Progress, SERVE_VERSION } from "../protocol.ts";

/** The start of these files' names. They are stored among the run's partitions. */
export const FINAL_PROGRESS_PREFIX = "consumer-";

/** A consumer that has finished or stopped will not reconnect to a later server, so its progress is stored. */
export interface FinalProgress extends Progress {
  rank: number;
  isStopped: boolean;
}

export async function saveFinalProgress(scratchUrl: string, progress: FinalProgress): Promise<void> {
  const url = joinUrl(scratchUrl, `${FINAL_PROGRESS_PREFIX}${progress.rank}.json`);
  const text = JSON.stringify({ version: SERVE_VERSION, ...progress });
  await storageFor(url).write(url, Buffer.from(text), { durable: true });
}

export async function loadFinalProgress(scratchUrl: string): Promise<FinalProgress[]> {
  const storage = storageFor(scratchUrl);
  const all: FinalProgress[] = [];
  for await (const page of storage.list(scratchUrl, { namePrefix: FINAL_PROGRESS_PREFIX })) {
    await forEachConcurrently(page, 16, async ({ url }) => {
      const text = new TextDecoder().decode(await storage.read(url));
      const saved = JSON.parse(text) as FinalProgress & { version: number };
      if (saved.version !== SERVE_VERSION)
        throw new JobError(
          "VersionMismatch",
          `${url} is from another version of Headrace. Start the job afresh.`,
        );
      all.push(saved);
    });
  }
  return all;
}
