import { z } from "zod";
import { GROUP } from "../../runtime/spec/schema/job.ts";
import { joinUrl } from "../../runtime/storage/url.ts";
import type { JobResource } from "../api/resources.ts";
import type { Settings } from "../settings.ts";

export const PINNED_ANNOTATION = `${GROUP}/pinned`;

const pinnedSchema = z.object({
  version: z.literal(1),
  /** A manifest saved from the cluster and applied again brings the old job's annotation with it. */
  uid: z.string(),
  image: z.string(),
  gpuImage: z.string().optional(),
  stateUrl: z.string(),
  secretName: z.string().optional(),
});

/** What a job takes from the chart. It is fixed when the job starts, so an upgrade leaves the job alone. */
export type Pinned = z.output<typeof pinnedSchema>;

export function pinnedOf({ metadata }: JobResource): Pinned | undefined {
  try {
    const pinned = pinnedSchema.parse(JSON.parse(metadata.annotations?.[PINNED_ANNOTATION] ?? ""));
    return pinned.uid === metadata.uid ? pinned : undefined;
  } catch {
    return undefined;
  }
}

export function storageUrlOf(job: JobResource, { defaults }: Settings): string {
  return job.spec.storage?.url ?? defaults.storage.url ?? "";
}

export function pin(job: JobResource, settings: Settings): Pinned {
  const { namespace, name, uid } = job.metadata;
  const { image, gpuImage, storage } = settings.defaults;
  return {
    version: 1,
    uid,
    image,
    gpuImage,
    stateUrl: joinUrl(storageUrlOf(job, settings), namespace, `${name.slice(0, 63)}-${uid}`),
    secretName: storage.secretName,
  };
}
