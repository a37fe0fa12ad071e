import type { ClusterPool } from "../../runtime/spec/pools.ts";
import type { PoolStatus } from "../../runtime/spec/schema/status.ts";
import type { Failure } from "../../runtime/support/errors.ts";
import type { Pod } from "../api/resources.ts";
import { LABEL } from "../objects/names.ts";
import { earliest, type Observed, poolSubject, RETRY_REFUSAL_MS } from "./model.ts";
import { podTrouble, RECENT_CRASH_MS, refusalTrouble } from "./pod-problems.ts";
import { hasEnded, isDeleted, isReady, isRunning, mainContainer, timeOf } from "./pod-state.ts";

/** Keeps one large pool from holding up the other jobs. The next pass follows at once. */
const MAX_CREATIONS_PER_PASS = 25;

/**
 * An ended pod keeps its place this long. So a node that rejects every pod causes no storm of them, and
 * executors that leave at the job's end are not replaced while the driver waits for a last scrape.
 */
export const COOL_DOWN_MS = 20_000;

export interface PoolPlan {
  pool: ClusterPool;
  ready: number;
  toCreate: number;
  remove: Pod[];
  trouble?: Failure;
  wakeAt: number;
}

/** Brings one pool to the size that the driver wants. A pod that runs goes only when the driver has drained it. */
export function planPool(pool: ClusterPool, asked: PoolStatus | undefined, observed: Observed): PoolPlan {
  const { now } = observed;
  const subject = poolSubject(pool.name);
  const wanted = Math.max(pool.min, Math.min(pool.max, asked?.desired ?? 0));
  const surplus = new Set(asked?.surplus);
  const pods = observed.pods.filter(
    (pod) => pod.metadata.labels?.[LABEL.pool] === pool.name && !isDeleted(pod),
  );
  const isSpent = (pod: Pod) =>
    surplus.has(pod.metadata.name ?? "") || (hasEnded(pod) && now >= coolsAt(pod));
  const members = pods.filter((pod) => !isSpent(pod)).sort((a, b) => usefulness(b) - usefulness(a));
  const unwanted = new Set(members.slice(wanted).filter((pod) => !isRunning(pod)));
  const kept = members.filter((pod) => !unwanted.has(pod));

  const missing = Math.max(0, wanted - kept.length);
  const refusal = missing > 0 ? observed.refusals.find((other) => other.subject === subject) : undefined;
  const retryAt = refusal ? refusal.at + RETRY_REFUSAL_MS : 0;
  const troubles = kept.flatMap((pod) => podTrouble(pod, subject, observed) ?? []);
  return {
    pool,
    ready: kept.filter(isReady).length,
    toCreate: now >= retryAt ? Math.min(missing, MAX_CREATIONS_PER_PASS) : 0,
    remove: [...pods.filter(isSpent), ...unwanted],
    trouble: troubles[0] ?? (refusal && refusalTrouble(refusal)),
    wakeAt: earliest(now, [
      retryAt,
      ...kept.map((pod) => (hasEnded(pod) ? coolsAt(pod) : crashForgottenAt(pod))),
    ]),
  };
}

function usefulness(pod: Pod): number {
  if (hasEnded(pod)) return 0;
  if (isRunning(pod)) return 3;
  return pod.spec?.nodeName ? 2 : 1;
}

function coolsAt(pod: Pod): number {
  return (
    timeOf(mainContainer(pod)?.state?.terminated?.finishedAt ?? pod.metadata.creationTimestamp) + COOL_DOWN_MS
  );
}

function crashForgottenAt(pod: Pod): number {
  return timeOf(mainContainer(pod)?.lastState?.terminated?.finishedAt) + RECENT_CRASH_MS;
}
