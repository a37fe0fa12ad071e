import { isDeepStrictEqual } from "node:util";
import type { JobCondition, JobStatus } from "../../runtime/spec/schema/status.ts";
import { type Failure, truncate } from "../../runtime/support/errors.ts";
import { type JobResource, timestamp } from "../api/resources.ts";
import type { Observed } from "./model.ts";

const MAX_MESSAGE_CHARS = 4096;
/** A large pool's count of ready pods changes many times a second. */
const COUNTS_GAP_MS = 2000;

export type Verdict = Failure & { type: JobCondition["type"]; holds: boolean };

/** The fields that the operator owns, in a form that can be compared. The rest are the driver's. */
export function ownFields(status: JobStatus = {}): JobStatus {
  const { phase, conditions, startTime, completionTime, observedGeneration, driverRestarts, driver } = status;
  const executors = (status.executors ?? [])
    .flatMap(({ name, ready }) => (ready === undefined ? [] : [{ name, ready }]))
    .sort((a, b) => (a.name < b.name ? -1 : 1));
  const readyExecutors = executors.reduce((sum, { ready }) => sum + ready, 0);
  const times = { startTime, completionTime };
  const own = {
    phase,
    conditions,
    ...times,
    observedGeneration,
    driverRestarts,
    driver,
    executors,
    readyExecutors,
  };
  // Drops the keys that are undefined.
  return JSON.parse(JSON.stringify(own)) as JobStatus;
}

/** The job's status with `changes` and `verdicts` laid over it. Other conditions stay as they are. */
export function nextStatus(
  job: JobResource,
  now: number,
  changes: JobStatus,
  verdicts: Verdict[],
): JobStatus {
  const { generation } = job.metadata;
  const conditions = new Map(job.status?.conditions?.map((condition) => [condition.type, condition]));
  for (const { type, holds, reason, message } of verdicts) {
    const old = conditions.get(type);
    const status = holds ? "True" : "False";
    conditions.set(type, {
      type,
      status,
      reason,
      message: truncate(message, MAX_MESSAGE_CHARS),
      lastTransitionTime: old?.status === status ? old.lastTransitionTime : timestamp(now),
      observedGeneration: generation,
    });
  }
  const executors = ownFields(job.status).executors?.map(({ name }) => ({ name, ready: 0 }));
  return ownFields({
    driverRestarts: 0,
    ...job.status,
    executors,
    ...changes,
    observedGeneration: generation,
    conditions: [...conditions.values()],
  });
}

/** When `next` should be written: never if nothing has changed, and not too soon if only counts have. */
export function writeDueAt(job: JobResource, next: JobStatus, { statusWrittenAt }: Observed): number {
  const previous = ownFields(job.status);
  if (isDeepStrictEqual(previous, next)) return Infinity;
  const { executors, readyExecutors } = previous;
  return isDeepStrictEqual(previous, { ...next, executors, readyExecutors })
    ? statusWrittenAt + COUNTS_GAP_MS
    : 0;
}

export function isFinished(status: JobStatus | undefined): boolean {
  return status?.phase === "Succeeded" || status?.phase === "Failed";
}

export function conditionOf(
  status: JobStatus | undefined,
  type: JobCondition["type"],
): JobCondition | undefined {
  return status?.conditions?.find((condition) => condition.type === type);
}
