import { count } from "../support/units.ts";
import type { JobStatus } from "./schema/status.ts";

/** The message of the `Complete` condition. */
export function completionMessage({ stages = [] }: Pick<JobStatus, "stages"> = {}): string {
  const skipping = stages.filter(({ skippedRows }) => skippedRows);
  if (skipping.length === 0) return "Every row has been written.";
  const total = skipping.reduce((rows, { skippedRows }) => rows + skippedRows!, 0);
  const names = skipping.map(({ name }) => `"${name}"`).join(", ");
  return `Every row has been written, except ${count(total, "row")} that onError skipped in ${names}.`;
}
