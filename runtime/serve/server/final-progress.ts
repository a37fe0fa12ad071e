import { storageFor } from "../../storage/registry.ts";
import { joinUrl } from "../../storage/url.ts";
import { forEachConcurrently } from "../../support/async.ts";
import { JobError } from "../../support/errors.ts";
import { type Progress, SERVE_VERSION } from "../protocol.ts";

/** Begins the names of these files, which lie among the run's partitions. */
export const DEPARTURE_PREFIX = "consumer-";

/** A consumer that has finished or stopped will not come back to tell a later hub what it had. */
export interface Departure extends Progress {
  rank: number;
  isStopped: boolean;
}

export async function saveDeparture(scratchUrl: string, departure: Departure): Promise<void> {
  const url = joinUrl(scratchUrl, `${DEPARTURE_PREFIX}${departure.rank}.json`);
  const text = JSON.stringify({ version: SERVE_VERSION, ...departure });
  await storageFor(url).write(url, Buffer.from(text), { durable: true });
}

export async function loadDepartures(scratchUrl: string): Promise<Departure[]> {
  const storage = storageFor(scratchUrl);
  const departures: Departure[] = [];
  for await (const page of storage.list(scratchUrl, { namePrefix: DEPARTURE_PREFIX })) {
    await forEachConcurrently(page, 16, async ({ url }) => {
      const saved = JSON.parse(new TextDecoder().decode(await storage.read(url))) as Departure & {
        version: number;
      };
      if (saved.version !== SERVE_VERSION)
        throw new JobError(
          "VersionMismatch",
          `${url} is from another version of Headrace. Start the job afresh.`,
        );
      departures.push(saved);
    });
  }
  return departures;
}
