import { claimShare, hasRoom, takeRoom } from "./buffer.ts";
import { firstOf } from "./collections.ts";
import { rowLimit } from "./ledger.ts";
import { refresh, send } from "./runners.ts";
import { isTrickle, TASK_SECONDS } from "./sizing.ts";
import { hasCpu } from "./slots.ts";
import type { Run, Stage, State } from "./state.ts";

const MAX_PAUSES_KEPT = 100;
/** Bounds the cost of an event when many paused tasks have room but no CPU. */
const PAUSED_SCANNED = 8;

export function onNeedCredit(state: State, run: Run, bytes: number, last: boolean): void {
  const { runner } = run;
  const { stage } = runner;
  run.asking = bytes;
  run.last ||= last;
  if (last) run.computedAt ??= state.now;
  if (run.aborting) return refresh(state, runner);
  run.yielding = !run.last && shouldYield(state, run);
  const isNext = !state.rescuing && !run.yielding && stage.paused.size === 0;
  if (isNext && (run.last || runner.cpu === "active") && hasRoom(state, stage, bytes))
    return grant(state, run);
  stage.paused.add(run);
  if (run.pauses.length < MAX_PAUSES_KEPT) run.pauses.push([state.now, Infinity]);
  refresh(state, runner);
}

/** A long task offers its CPU downstream at each partition. A short one frees it soon, and a pause costs a process. */
function shouldYield(
  state: State,
  { runner: { stage, executor }, startedAt = state.now, nextIndex }: Run,
): boolean {
  if (stage.needs.cpu === 0 || nextIndex === 0) return false;
  const isLong = state.now - startedAt >= TASK_SECONDS;
  const wantsCpu = (next: Stage) =>
    next.waiting === "NoCpu" &&
    executor.hosts.has(next) &&
    (isLong ? !isTrickle(state, next) : rowLimit(next.spec) < Infinity);
  return firstOf(stage.below, wantsCpu) !== undefined;
}

/** Grants credit downstream first, and within a stage in the order of asking. */
export function resumePaused(state: State, alsoYielding: boolean): void {
  const canGoOn = ({ last, yielding, runner }: Run) =>
    last || ((alsoYielding || !yielding) && hasCpu(runner.executor, runner.stage, true));
  for (let id = state.stages.length - 1; id >= 0; id--) {
    const stage = state.stages[id]!;
    let scanned = 0;
    stage.refused = false;
    for (const run of stage.paused) {
      stage.refused = !hasRoom(state, stage, run.asking!);
      if (stage.refused) claimShare(state, stage);
      else if (canGoOn(run)) grant(state, run);
      else scanned++;
      if (stage.refused || scanned >= PAUSED_SCANNED) break;
    }
  }
  for (const executor of state.freed) {
    if (executor.lentCpu.size === 0) continue;
    for (const { stage, runs } of executor.runners) {
      const run = runs.find((one) => stage.paused.has(one));
      if (run && !stage.refused && canGoOn(run) && hasRoom(state, stage, run.asking!)) grant(state, run);
    }
  }
}

function grant(state: State, run: Run): void {
  const { runner } = run;
  takeRoom(state, runner.stage, run.asking!);
  run.grants.push({ index: run.nextIndex++, bytes: run.asking! });
  run.asking = undefined;
  unpause(state, run);
  refresh(state, runner);
  send(state, runner, { kind: "credit", attempt: run.id });
}

export function unpause(state: State, run: Run): void {
  run.runner.stage.paused.delete(run);
  const latest = run.pauses.at(-1);
  if (latest?.[1] === Infinity) latest[1] = state.now;
}
