import { sumOf } from "./collections.ts";
import { isEmptied } from "./holders.ts";
import { homePool, setLeaving } from "./members.ts";
import { readyTasks } from "./placement.ts";
import { isIdle, stopInstance } from "./runners.ts";
import { isPlain } from "./sizing.ts";
import { runnersIn, toNeeds } from "./slots.ts";
import { type Executor, hasWork, isOver, isSource, type PoolState, type Stage, type State } from "./state.ts";

/** A pod is not worth starting for less work than this. */
const MIN_POD_SECONDS = 10;
/** Pools that feed the scarcest one get this much more than the profile says, so that it never waits. */
const HEADROOM = 1.25;
const SHRINK_DELAY_SECONDS = 30;
const MIN_IDLE_SECONDS = 30;

interface Demand {
  stage: Stage;
  /** The part of a pod that one runner takes. */
  share: number;
}

/** Asks for the replicas that keep the scarcest pool busy, and drains those beyond them. */
export function sizePools(state: State): void {
  const demands = new Map([...state.pools.values()].map((pool) => [pool, demandsOn(state, pool)]));
  let seconds = MIN_POD_SECONDS;
  for (const [pool, stages] of demands) {
    seconds = Math.max(seconds, sumOf(stages, podSeconds) / Math.max(1, pool.spec.max));
    for (const { stage } of stages) {
      seconds = Math.max(
        seconds,
        (stage.forecast.remainingSeconds ?? 0) / (stage.spec.instances?.max ?? Infinity),
      );
    }
  }
  for (const [pool, stages] of demands) {
    const pods = Math.ceil(sumOf(stages, (demand) => podsFor(demand, seconds)) - 1e-9);
    const hasFuture = stages.length > 0 || state.stages.some((stage) => awaitsInput(state, stage, pool));
    settleDesired(state, pool, stages.length > 0 ? Math.max(1, pods) : 0, hasFuture);
    drainSurplus(state, pool);
  }
}

/** A stage makes no demand before it has had input, or after it is done. */
function demandsOn(state: State, { spec }: PoolState): Demand[] {
  const isLive = (stage: Stage) =>
    hasWork(state, stage) ||
    stage.runs.size > 0 ||
    (!isOver(stage) && (stage.book.endedTasks > 0 || (isSource(stage) && stage.spec.rewrites === undefined)));
  return state.stages
    .filter((stage) => isLive(stage) && stage.waiting !== "StageBarrier" && homePool(state, stage) === spec)
    .map((stage) => ({ stage, share: 1 / runnersIn(toNeeds(spec.slots), stage.needs) }));
}

function awaitsInput(state: State, stage: Stage, { spec }: PoolState): boolean {
  return !isOver(stage) && homePool(state, stage) === spec;
}

function podSeconds({ stage, share }: Demand): number {
  return (stage.forecast.remainingSeconds ?? 0) * share;
}

function podsFor(demand: Demand, seconds: number): number {
  const { stage, share } = demand;
  const { instances } = stage.spec;
  const atHand = stage.runs.size + readyTasks(stage);
  const isMeasured = stage.forecast.remainingSeconds !== undefined;
  // Without a profile, all that is known is how many tasks could run now.
  const guess = isPlain(stage)
    ? 0
    : isSource(stage)
      ? atHand
      : Math.min(atHand, stage.runs.size + stage.queue.partitions);
  const useful = isMeasured ? (HEADROOM * podSeconds(demand)) / seconds / share : guess;
  const most = Math.min(instances?.max ?? Infinity, isSource(stage) ? atHand : Infinity);
  const least = Math.max(stage.needs.holds ? 1 : 0, instances && instances.min > 1 ? instances.min : 0);
  return Math.max(least, Math.min(useful, most)) * share;
}

/** Grows at once, but shrinks only to the most that was wanted for a while, unless the pool's work is over. */
function settleDesired({ now }: State, pool: PoolState, pods: number, hasFuture: boolean): void {
  const { min, max } = pool.spec;
  const wanted = Math.min(max, Math.max(min, pods));
  pool.desired = Math.min(pool.desired, max);
  if (wanted >= pool.desired || !hasFuture) {
    pool.desired = wanted;
    pool.lower = undefined;
    return;
  }
  pool.lower = { since: pool.lower?.since ?? now, most: Math.max(pool.lower?.most ?? 0, wanted) };
  if (now - pool.lower.since < SHRINK_DELAY_SECONDS) return;
  pool.desired = Math.min(max, pool.lower.most);
  pool.lower = undefined;
}

/** Moving a `serve` stage would make its consumers wait for replays. */
function costToDrain({ runners }: Executor): number {
  return sumOf(runners, ({ stage }) => (stage.serving ? 1e6 : 1));
}

function drainSurplus(state: State, pool: PoolState): void {
  const executors = [...pool.executors];
  const working = executors.filter(({ leaving }) => !leaving);
  const draining = executors.filter(({ leaving }) => leaving === "scaleIn");
  const excess = working.length - pool.desired;
  if (excess > 0) working.sort((a, b) => costToDrain(a) - costToDrain(b));
  for (const executor of working.slice(0, Math.max(0, excess))) setLeaving(state, executor, "scaleIn");
  for (const executor of draining.slice(0, Math.max(0, -excess))) setLeaving(state, executor, undefined);
  for (const executor of executors) {
    if (executor.leaving === "scaleIn" && executor.runners.size === 0 && isEmptied(state, executor))
      setLeaving(state, executor, "surplus");
  }
}

/** Stops instances that have been idle for long, or for longer than their set-up while another stage lacks room. */
export function shrinkInstances(state: State): void {
  const isContested = state.stages.some(({ waiting, needs }) =>
    waiting === "NoGpu" || waiting === "NoMemory" || waiting === "NoCustomResource" ? needs.holds : false,
  );
  for (const stage of state.stages) {
    const { instances } = stage.spec;
    if (!instances) continue;
    const setup = stage.profile.setupSeconds ?? 0;
    const patience =
      isContested && stage.needs.holds ? Math.max(1, setup) : Math.max(MIN_IDLE_SECONDS, 5 * setup);
    let spare =
      [...stage.runners].filter(({ phase }) => phase !== "stopping").length - Math.max(1, instances.min);
    for (const runner of stage.runners) {
      if (spare <= 0 || !isIdle(runner) || state.now - runner.idleSince < patience) continue;
      stopInstance(state, runner);
      spare--;
    }
  }
}
