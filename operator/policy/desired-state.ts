// The operator's decisions. A job is being deleted, finished, suspended, invalid, new or running, and each case gives
// the writes that bring the cluster to match it.
import { completionMessage } from "../../runtime/spec/schema/status.ts";
import type { Failure } from "../../runtime/support/errors.ts";
import { count } from "../../runtime/support/units.ts";
import { type JobResource, timestamp } from "../api/resources.ts";
import { FINALIZER } from "../objects/names.ts";
import { pin, PINNED_ANNOTATION, pinnedOf } from "../objects/pinned.ts";
import { driverService } from "../objects/support.ts";
import { specProblem } from "./admission.ts";
import { deleting } from "./deletion.ts";
import { driversOf, type DriverState, driverState, withoutPod } from "./driver.ts";
import { type Desired, earliest, type Observed } from "./model.ts";
import { creationProblem, isMalformed } from "./pod-problems.ts";
import { hasEnded, hasRunningContainer, isDeleted, isRunning, timeOf } from "./pod-state.ts";
import { running } from "./running.ts";
import { blocked, type Condition, isFinished, nextStatus, statusEvents, writeDueAt } from "./status.ts";

/** What to write so that the cluster matches a job. Pure: the same inputs give the same writes. */
export function desiredState(job: JobResource, observed: Observed): Desired {
  const { status, ...desired } = decide(job, observed);
  if (!status) return desired;
  const dueAt = writeDueAt(job, status, observed);
  if (dueAt > observed.now) return { ...desired, wakeAt: earliest(observed.now, [dueAt, desired.wakeAt]) };
  return { ...desired, status, events: statusEvents(job.status, status) };
}

function decide(job: JobResource, observed: Observed): Desired {
  if (job.metadata.deletionTimestamp) return deleting(job, observed);
  // The outcome comes first: suspending or editing a finished job must not reopen it.
  if (isFinished(job.status)) return finished(job, observed);
  const driver = driverState(job, observed);
  const problem = specProblem(job, observed.settings);
  const outcome = outcomeOf(job, observed, driver, problem);
  if (outcome) return ending(job, observed, driver, outcome);
  if (job.spec.suspend) return suspended(job, observed, driver);

  const pinned = pinnedOf(job);
  let desired: Desired;
  // A bad edit must not cost the work done so far.
  if (problem) desired = frozen(job, observed, problem);
  else if (!pinned || !job.metadata.finalizers?.includes(FINALIZER)) desired = admitted(job, observed);
  else desired = running({ job, pinned, settings: observed.settings }, observed, driver);
  return { ...desired, wakeAt: earliest(observed.now, [desired.wakeAt, deadlineOf(job)]) };
}

function deadlineOf({ spec, status }: JobResource): number {
  if (spec.suspend || spec.activeDeadlineSeconds === undefined || !status?.startTime) return Infinity;
  return timeOf(status.startTime) + spec.activeDeadlineSeconds * 1000;
}

function outcomeOf(
  job: JobResource,
  observed: Observed,
  driver: DriverState,
  problem?: Failure,
): Condition | undefined {
  const { report, record } = driver;
  const failed = (cause: Failure): Condition => ({ ...cause, type: "Failed", holds: true });
  if (report?.outcome === "Succeeded") {
    // A job keeps its image through an upgrade, and the drivers of older ones give no message.
    const message = report.message ?? completionMessage(job.status);
    return { type: "Complete", holds: true, reason: "Succeeded", message };
  }
  if (report?.outcome === "Failed") return failed(report);
  if (record.starts === 0) {
    const malformed = observed.apiErrors.find(isMalformed);
    const invalid = problem ?? (malformed && creationProblem(malformed));
    if (invalid) return failed(invalid);
  }
  const { backoffLimit, activeDeadlineSeconds = 0, suspend } = job.spec;
  if (report && !suspend && (job.status?.driverRestarts ?? 0) >= backoffLimit) {
    const message = `The driver failed, and backoffLimit allows ${count(backoffLimit, "restart")}. ${report.reason}: ${report.message}`;
    return failed({ reason: "BackoffLimitExceeded", message });
  }
  if (observed.now < deadlineOf(job)) return undefined;
  const message = `The job ran for longer than activeDeadlineSeconds, ${count(activeDeadlineSeconds, "second")}.`;
  return failed({ reason: "DeadlineExceeded", message });
}

function ending(job: JobResource, { now }: Observed, { record }: DriverState, outcome: Condition): Desired {
  const phase = outcome.type === "Complete" ? "Succeeded" : "Failed";
  const over = blocked({ reason: phase, message: `The job has ${phase.toLowerCase()}.` });
  return {
    status: nextStatus(job, now, { phase, completionTime: timestamp(now), driver: record }, [outcome, over]),
    // Finished jobs are kept, and each Service holds one of the cluster's addresses.
    remove: record.starts > 0 ? [driverService(job)] : [],
  };
}

/** Only the last driver that ran keeps its pod, for its log. */
function finished(job: JobResource, observed: Observed): Desired {
  const { ttlSecondsAfterFinished: ttl = Infinity } = job.spec;
  const expiresAt = timeOf(job.status?.completionTime) + ttl * 1000;
  if (observed.now >= expiresAt) return { remove: [job] };
  const present = observed.pods.filter((pod) => !isDeleted(pod));
  const kept = driversOf(present).find((pod) => isRunning(pod) || hasEnded(pod));
  return {
    stop: kept && hasRunningContainer(kept) ? [kept] : [],
    remove: present.filter((pod) => pod !== kept),
    wakeAt: expiresAt,
  };
}

function suspended(job: JobResource, { now, pods }: Observed, { record }: DriverState): Desired {
  const cause = { reason: "Suspended", message: "The job is suspended. It keeps its progress." };
  const changes = { phase: "Suspended", startTime: undefined, driver: withoutPod(record) } as const;
  return {
    status: nextStatus(job, now, changes, [{ type: "Suspended", holds: true, ...cause }, blocked(cause)]),
    remove: pods.filter((pod) => !isDeleted(pod)),
  };
}

function frozen(job: JobResource, { now }: Observed, problem: Failure): Desired {
  const message = `The job's pods are left as they are until its spec is corrected. ${problem.message}`;
  const { executors } = job.status ?? {};
  return { status: nextStatus(job, now, { executors }, [blocked({ ...problem, message })]) };
}

/** Recorded before anything is made, so that whatever is made can be found and removed. */
function admitted(job: JobResource, { settings }: Observed): Desired {
  return {
    metadata: {
      finalizers: [...new Set([...(job.metadata.finalizers ?? []), FINALIZER])],
      annotations: { [PINNED_ANNOTATION]: JSON.stringify(pinnedOf(job) ?? pin(job, settings)) },
    },
  };
}
