import type { JobSpec } from "./schema/job.ts";
import type { StageSpec } from "./schema/stage.ts";

/** The fields of a stage that a running job takes up. They change how it runs, and not what it computes. */
export const LIVE_SETTINGS = ["retries", "timeoutSeconds", "concurrency", "instances", "onError"] as const;

/** `pinned`, with the live settings of each stage as the stage of that name has them in `edited`. */
export function withLiveSettings(pinned: JobSpec, edited: JobSpec): JobSpec {
  const stages = pinned.stages.map((stage): StageSpec => {
    const source = edited.stages.find(({ name }) => name === stage.name) ?? stage;
    const merged = { ...stage };
    for (const field of LIVE_SETTINGS) {
      if (source[field] === undefined) delete merged[field];
      else Object.assign(merged, { [field]: source[field] });
    }
    return merged;
  });
  return { ...pinned, stages };
}
