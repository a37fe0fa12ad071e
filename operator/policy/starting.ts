// The steps before a job's first driver, which a new `restartNonce` repeats. Each is a pass of its own, and is found to be
// due from what the cluster holds, so the operator may stop between any two.
import type { JobResource } from "../api/resources.ts";
import { componentOf, FINALIZER } from "../objects/names.ts";
import { isPinCurrent, pin, PINNED_ANNOTATION, pinnedOf } from "../objects/pinned.ts";
import { nonceOf, restartCount } from "../objects/restart.ts";
import { revisionObject } from "../objects/revision.ts";
import { driverState } from "./driver.ts";
import { type Desired, earliest, type Observed, RETRY_CREATION_MS } from "./model.ts";
import { activeUntil, hasEnded, isDeleted } from "./pod-state.ts";
import { blocked, type Condition, nextStatus } from "./status.ts";

const REVISION_SUBJECT = "the revision";

const RESTARTING: Condition = {
  type: "Progressing",
  holds: true,
  reason: "Restarting",
  message: "The job has a new restartNonce, and its pods are being replaced.",
};

/** Acknowledges a new nonce. The outcome, the clocks and the count of failures all go in this one write. */
export function restarted(job: JobResource, observed: Observed): Desired {
  const { status = {} } = job;
  const nonce = nonceOf(job);
  if (!status.phase && !pinnedOf(job))
    return { status: nextStatus(job, observed.now, { restart: { count: 0, nonce } }, []) };
  const { starts } = driverState(job, observed).record;
  const restart = {
    count: restartCount(job) + 1,
    nonce,
    earlierDrivers: starts,
    lastSuccess: status.phase === "Succeeded" ? restartCount(job) : status.restart?.lastSuccess,
    hadJournal: status.lineage !== undefined || status.restart?.hadJournal,
  };
  const changes = { phase: "Pending", driver: { starts }, restart } as const;
  return { status: nextStatus({ ...job, status: {} }, observed.now, changes, [RESTARTING]) };
}

/** The next thing to do before a driver may start, if anything is left. */
export function preparing(job: JobResource, observed: Observed): Desired | undefined {
  if (!isPinCurrent(job)) return clearing(job, observed) ?? admitted(job, observed);
  if (!job.metadata.finalizers?.includes(FINALIZER)) return admitted(job, observed);
  return observed.revision?.content ? undefined : recording(job, observed);
}

/** Removes the pods from before a restart, and then what their driver asked for. Ended drivers stay for their logs. */
function clearing(job: JobResource, { now, pods, revision }: Observed): Desired | undefined {
  // With a revision, this restart is under way, and only the annotation was lost, as to `kubectl replace`.
  if (restartCount(job) === 0 || revision?.content) return undefined;
  const drivers = pods.filter((pod) => componentOf(pod) === "driver");
  const remove = pods.filter((pod) => !isDeleted(pod) && !(drivers.includes(pod) && hasEnded(pod)));
  const busyUntil = drivers.map(activeUntil).filter((until) => until > now);
  if (remove.length > 0 || busyUntil.length > 0) return { remove, wakeAt: earliest(now, busyUntil) };
  return job.status?.lineage && { clearDriverStatus: true };
}

/** Recorded before anything is made, so that whatever is made can be found and removed. */
function admitted(job: JobResource, { settings }: Observed): Desired {
  return {
    metadata: {
      finalizers: [...new Set([...(job.metadata.finalizers ?? []), FINALIZER])],
      annotations: { [PINNED_ANNOTATION]: JSON.stringify(pin(job, settings)) },
    },
  };
}

/** A revision cannot be edited, so the one from before a restart is deleted first. */
function recording(job: JobResource, { now, revision, apiErrors }: Observed): Desired {
  if (revision) return { remove: [revision.object] };
  const create = [[{ subject: REVISION_SUBJECT, object: revisionObject(job) }]];
  const apiError = apiErrors.find(({ subject }) => subject === REVISION_SUBJECT);
  if (!apiError) return { create };
  const wakeAt = apiError.at + RETRY_CREATION_MS;
  const message = `The ControllerRevision that keeps the job's spec cannot be created: ${apiError.message}`;
  const { phase = "Pending", executors } = job.status ?? {};
  const status = nextStatus(job, now, { phase, executors }, [
    blocked({ reason: "CreationRefused", message }),
  ]);
  return { create: now >= wakeAt ? create : [], status, wakeAt };
}
