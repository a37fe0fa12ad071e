import { clusterPools } from "../../runtime/spec/pools.ts";
import type { JobStatus } from "../../runtime/spec/schema/status.ts";
import type { Failure } from "../../runtime/support/errors.ts";
import { type Pod, timestamp } from "../api/resources.ts";
import type { PodContext } from "../objects/base-pod.ts";
import { componentOf, LABEL } from "../objects/names.ts";
import { driverPod, executorPod } from "../objects/pods.ts";
import { supportObjects } from "../objects/support.ts";
import { afterFailure, type DriverState, isFirstStart, nextStartAt } from "./driver.ts";
import {
  type Creation,
  type Desired,
  DRIVER_SUBJECT,
  earliest,
  type Observed,
  poolSubject,
  RETRY_CREATION_MS,
} from "./model.ts";
import { creationProblem, podProblem } from "./pod-problems.ts";
import { hasEnded, hasRunningContainer, isDeleted, isRunning } from "./pod-state.ts";
import { planPool, type PoolPlan } from "./pools.ts";
import { blocked, type Condition, conditionOf, nextStatus } from "./status.ts";

/** A job that should have a driver and executors. */
export function running(context: PodContext, observed: Observed, driver: DriverState): Desired {
  const { job } = context;
  const { now } = observed;
  const { driverRestarts = 0 } = job.status ?? {};
  const plans = clusterPools(job.spec).map((pool) => planPool(pool, job, observed));
  const changes: JobStatus = {
    phase: job.status?.phase === "Running" || (driver.pod && isRunning(driver.pod)) ? "Running" : "Pending",
    startTime: job.status?.startTime ?? timestamp(now),
    executors: plans.map(({ pool, ready }) => ({ name: pool.name, ready })),
    driver: driver.record,
  };
  const remove = [...plans.flatMap((plan) => plan.remove), ...leftovers(observed, driver, plans)];
  const wakeAts = plans.map((plan) => plan.wakeAt);
  const resumed: Condition[] = conditionOf(job.status, "Suspended")
    ? [{ type: "Suspended", holds: false, reason: "Resumed", message: "The job was resumed." }]
    : [];
  const status = (more: JobStatus, condition: Condition) =>
    nextStatus(job, now, { ...changes, ...more }, [...resumed, condition]);

  if (driver.report?.outcome === "Crashed") {
    const failed = {
      driver: afterFailure(driver.record, driver.report, now),
      driverRestarts: driverRestarts + 1,
    };
    return { status: status(failed, blocked(replacing(driver.report))), remove };
  }
  if (!driver.pod) {
    const start = startDriver(context, observed, driver, plans);
    const stop = driver.former.filter((pod) => hasEnded(pod) && hasRunningContainer(pod));
    const wakeAt = earliest(now, [start.at, ...wakeAts]);
    return { create: start.create, status: status({}, start.condition), stop, remove, wakeAt };
  }
  // Executors wait until the driver has a node, or they could take the last capacity that it fits in.
  const create = (driver.pod.spec?.nodeName ? plans : []).map((plan) =>
    Array.from({ length: plan.toCreate }, () => executorCreation(context, plan)),
  );
  const wakeAt = earliest(now, wakeAts);
  return { create, status: status({}, progress(driver.pod, plans, observed)), remove, wakeAt };
}

function executorCreation(context: PodContext, { pool }: PoolPlan): Creation {
  return { subject: poolSubject(pool.name), object: executorPod(context, pool) };
}

function startDriver(
  context: PodContext,
  observed: Observed,
  driver: DriverState,
  plans: PoolPlan[],
): { create: Creation[][]; at: number; condition: Condition } {
  const { job, settings } = context;
  const { starts, lastFailure } = driver.record;
  const isFirst = isFirstStart(job, driver.record);
  // The first driver also waits for a dry run of every pool's pod, so that a bad template starts nothing.
  const apiError = observed.apiErrors.find(({ subject }) => subject === DRIVER_SUBJECT || isFirst);
  const at = Math.max(
    nextStartAt(driver, job.status?.driverRestarts ?? 0),
    apiError ? apiError.at + RETRY_CREATION_MS : 0,
  );
  const creations = (): Creation[] => [
    ...(isFirst ? plans : []).map((plan) => ({ ...executorCreation(context, plan), dryRun: true })),
    ...[...supportObjects(job, settings, observed.token), driverPod(context, starts + 1)].map((object) => ({
      subject: DRIVER_SUBJECT,
      object,
    })),
  ];
  const isReplacing = lastFailure && conditionOf(job.status, "Progressing")?.reason === lastFailure.reason;
  const problem = apiError ? creationProblem(apiError) : isReplacing && replacing(lastFailure);
  return {
    create: observed.now >= at ? [creations()] : [],
    at,
    condition: problem ? blocked(problem) : STARTING,
  };
}

const STARTING: Condition = {
  type: "Progressing",
  holds: true,
  reason: "Starting",
  message: "The driver is starting.",
};

function replacing({ reason, message }: Failure): Failure {
  return { reason, message: `A new driver will resume the job. ${message}` };
}

function progress(driver: Pod, plans: PoolPlan[], observed: Observed): Condition {
  if (!isRunning(driver)) {
    const problem = podProblem(driver, DRIVER_SUBJECT, observed);
    return problem ? blocked(problem) : STARTING;
  }
  const starved = plans.find((plan) => plan.problem && plan.ready === 0)?.problem;
  if (starved) return blocked(starved);
  const short = plans.find((plan) => plan.problem)?.problem;
  if (!short) return { type: "Progressing", holds: true, reason: "Running", message: "The job is running." };
  const message = `The job runs on the pods that it has. ${short.message}`;
  return { type: "Progressing", holds: true, reason: short.reason, message };
}

/** Executors of pools that are no longer in the spec, and earlier drivers but the last, whose log is kept. */
function leftovers({ pods }: Observed, { former }: DriverState, plans: PoolPlan[]): Pod[] {
  const pools = new Set<string | undefined>(plans.map(({ pool }) => pool.name));
  return [
    ...pods.filter((pod) => componentOf(pod) === "executor" && !pools.has(pod.metadata.labels?.[LABEL.pool])),
    ...former.filter((pod, index) => index > 0 || !hasEnded(pod)),
  ].filter((pod) => !isDeleted(pod));
}
