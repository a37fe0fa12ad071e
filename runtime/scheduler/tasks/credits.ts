// Backpressure. An attempt asks for credit before it stores each output, and computes nothing until it has that. So the
// cap holds however wrong the estimates are. A paused attempt lends its CPU to the stages downstream.
import { firstOf } from "../../support/iterables.ts";
import { rowLimit } from "../ledger/ledger.ts";
import type { Job } from "../model/job.ts";
import { type Attempt, hasComputed, setActivity, type Stage } from "../model/stage.ts";
import { hasCpu } from "../placement/slots.ts";
import type { State } from "../state.ts";
import { isTrickle, TASK_SECONDS } from "./sizing.ts";

const MAX_PAUSES_KEPT = 100;
/** Bounds the cost of an event when many paused attempts have capacity but no CPU. */
const PAUSED_SCANNED = 8;

/** `isLast`: the attempt has nothing left to compute. */
export function onNeedCredit(state: State, attempt: Attempt, bytes: number, isLast: boolean): void {
  const { job, cluster, buffer } = state;
  const { worker } = attempt;
  const { stage } = worker;
  attempt.requestedBytes = bytes;
  if (isLast) attempt.computedAt ??= job.now;
  const next =
    isLast || hasComputed(attempt) ? "flushing" : shouldYield(state, attempt) ? "yielded" : "paused";
  setActivity(attempt, next);
  if (attempt.state === "aborting") return cluster.refresh(worker);
  const isFirstInLine = job.phase === "scheduling" && stage.paused.size === 0;
  const canGoOn = next === "flushing" || (next === "paused" && worker.cpu === "active");
  if (isFirstInLine && canGoOn && buffer.admits(stage, bytes)) return grant(state, attempt);
  stage.paused.add(attempt);
  if (attempt.pauses.length < MAX_PAUSES_KEPT) attempt.pauses.push([job.now, Infinity]);
  cluster.refresh(worker);
}

/** A long task offers its CPU downstream at each partition. A short one frees it soon, and a pause costs a process. */
function shouldYield(state: State, { worker: { stage, executor }, startedAt, nextIndex }: Attempt): boolean {
  if (stage.needs.cpu === 0 || nextIndex === 0) return false;
  const isLong = startedAt !== undefined && state.job.now - startedAt >= TASK_SECONDS;
  const wantsCpu = (next: Stage) =>
    next.waiting === "NoCpu" &&
    executor.hosts.has(next) &&
    (isLong ? !isTrickle(state, next) : rowLimit(next.spec) < Infinity);
  return firstOf(stage.below, wantsCpu) !== undefined;
}

/** Grants credit downstream first, and within a stage in the order of asking. */
export function resumePaused(state: State, alsoYielded: boolean): void {
  const { job, cluster, buffer } = state;
  let isAnyLeft = false;
  for (let id = job.stages.length - 1; id >= 0; id--) {
    const stage = job.stages[id]!;
    const account = buffer.of(stage);
    let scanned = 0;
    account.isFull = false;
    if (stage.paused.size === 0) continue;
    for (const attempt of stage.paused) {
      account.isFull = !buffer.admits(stage, attempt.requestedBytes);
      if (account.isFull) buffer.claimShare(stage);
      else if (canResume(attempt, alsoYielded)) grant(state, attempt);
      else scanned++;
      if (account.isFull || scanned >= PAUSED_SCANNED) break;
    }
    isAnyLeft ||= stage.paused.size > 0 && !account.isFull;
  }
  if (!isAnyLeft) return;
  // The scan may have stopped short of the attempts whose CPU has just come back.
  for (const executor of cluster.freed) {
    if (executor.lentCpu.size === 0) continue;
    for (const { stage, attempts } of executor.workers) {
      const attempt = attempts.find((one) => stage.paused.has(one));
      if (!attempt || buffer.of(stage).isFull) continue;
      if (canResume(attempt, alsoYielded) && buffer.admits(stage, attempt.requestedBytes))
        grant(state, attempt);
    }
  }
}

function canResume({ state, worker }: Attempt, alsoYielded: boolean): boolean {
  if (state === "flushing") return true;
  return (alsoYielded || state === "paused") && hasCpu(worker.executor, worker.stage, true);
}

function grant({ job, cluster, buffer }: State, attempt: Attempt): void {
  const { worker, requestedBytes: bytes } = attempt;
  buffer.add(worker.stage, bytes);
  attempt.grants.push({ index: attempt.nextIndex++, bytes });
  attempt.state = attempt.state === "flushing" ? "publishing" : "computing";
  unpause(job, attempt);
  cluster.refresh(worker);
  job.send(worker.executor, { kind: "credit", attempt: attempt.id });
}

export function unpause({ now }: Job, attempt: Attempt): void {
  attempt.worker.stage.paused.delete(attempt);
  const latest = attempt.pauses.at(-1);
  if (latest?.[1] === Infinity) latest[1] = now;
}
