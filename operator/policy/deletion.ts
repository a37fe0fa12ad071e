import type { Failure } from "../../runtime/support/errors.ts";
import type { JobResource, Pod } from "../api/objects.ts";
import { componentOf, FINALIZER } from "../objects/names.ts";
import { pinnedOf } from "../objects/pinned.ts";
import { cleanupPod } from "../objects/pods.ts";
import { parseReport } from "../pod-contract.ts";
import { type Desired, earliest, type JobEvent, type Observed, RETRY_REFUSAL_MS } from "./model.ts";
import { activeUntil, hasEnded, isDeleted, mainContainer, timeOf } from "./pod-state.ts";
import { podTrouble, refusalTrouble } from "./trouble.ts";

const SUBJECT = "the clean-up";
/** Troubles that can pass by themselves. With any other, waiting would only hold the deletion up. */
const PASSING = new Set(["Unschedulable", "SchedulingGated", "QuotaExceeded"]);

/** Ends a deleted job's pods, then removes its scratch data. Every wait here has an end. */
export function deleting(job: JobResource, observed: Observed): Desired {
  const { now, settings } = observed;
  if (!job.metadata.finalizers?.includes(FINALIZER)) return {};
  const release = { finalizers: job.metadata.finalizers.filter((name) => name !== FINALIZER) };
  const pinned = pinnedOf(job);
  if (!pinned) return { metadata: release };

  const others = observed.pods.filter((pod) => componentOf(pod) !== "cleanup");
  const remove = others.filter((pod) => !isDeleted(pod));
  const busyUntil = others.map(activeUntil).filter((until) => until > now);
  if (busyUntil.length > 0) return { remove, wakeAt: earliest(now, busyUntil) };

  const pod = observed.pods.find((other) => componentOf(other) === "cleanup");
  if (pod && mainContainer(pod)?.state?.terminated?.exitCode === 0) {
    const event: JobEvent = { type: "Normal", reason: "CleanedUp", message: `Removed ${pinned.stateUrl}.` };
    return { metadata: release, events: [event] };
  }
  const deadline =
    timeOf(pod?.metadata.creationTimestamp ?? job.metadata.deletionTimestamp) +
    settings.cleanupSeconds * 1000;
  const refusal = observed.refusals.find(({ subject }) => subject === SUBJECT);
  const trouble = pod ? cleanupTrouble(pod, observed) : refusal && refusalTrouble(refusal);
  const isHopeless = trouble && !PASSING.has(trouble.reason);
  if (isHopeless || (now >= deadline && (pod ?? refusal))) {
    const cause = trouble?.message ?? `It did not finish in ${settings.cleanupSeconds} seconds.`;
    const message = `Scratch data may be left in ${pinned.stateUrl}: remove it by hand. ${cause}`;
    return { metadata: release, events: [{ type: "Warning", reason: "CleanupFailed", message }] };
  }
  const retryAt = refusal ? refusal.at + RETRY_REFUSAL_MS : 0;
  const create =
    pod || now < retryAt ? [] : [[{ subject: SUBJECT, object: cleanupPod({ job, pinned, settings }) }]];
  return { remove, create, wakeAt: earliest(now, [deadline, retryAt]) };
}

function cleanupTrouble(pod: Pod, observed: Observed): Failure | undefined {
  const report = parseReport(mainContainer(pod)?.state?.terminated?.message);
  if (report && report.outcome !== "Succeeded") return report;
  const ended = hasEnded(pod) ? { reason: "PodFailed", message: "Its pod failed." } : undefined;
  return podTrouble(pod, SUBJECT, observed) ?? ended;
}
