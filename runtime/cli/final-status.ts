import type { Outcome } from "../driver/api.ts";
import { completionMessage } from "../spec/completion.ts";
import type { JobCondition, JobStatus } from "../spec/schema/status.ts";

type Ending = Pick<JobCondition, "type" | "reason" | "message"> & { phase: JobStatus["phase"] };

/** Adds to the driver's status the fields that the operator owns on a cluster. */
export function finalStatus(fromDriver: JobStatus, outcome: Outcome, start: Date, end: Date): JobStatus {
  const { phase, ...condition } = endingOf(outcome, fromDriver);
  return {
    phase,
    conditions: [{ ...condition, status: "True", lastTransitionTime: end.toISOString() }],
    startTime: start.toISOString(),
    ...(phase !== "Suspended" && { completionTime: end.toISOString() }),
    ...fromDriver,
    ...(fromDriver.executors && { executors: fromDriver.executors.map((pool) => ({ ...pool, ready: 0 })) }),
  };
}

function endingOf(outcome: Outcome, status: JobStatus): Ending {
  switch (outcome.kind) {
    case "succeeded":
      return {
        phase: "Succeeded",
        type: "Complete",
        reason: "Succeeded",
        message: completionMessage(status),
      };
    case "failed":
      return { phase: "Failed", type: "Failed", ...outcome.failure };
    case "interrupted":
      return {
        phase: "Suspended",
        type: "Suspended",
        reason: "Interrupted",
        message: "Run the same command again to resume.",
      };
    case "fenced":
      return {
        phase: "Failed",
        type: "Failed",
        reason: "Fenced",
        message: "A newer run with the same state folder has taken the job over.",
      };
  }
}
