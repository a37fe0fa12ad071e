import { sumOf } from "./collections.ts";
import { rowLimit, type Task } from "./ledger.ts";
import { secondsPerUnit } from "./sizing.ts";
import { isOver, isSource, openRuns, type Stage, type State, untakenUnits } from "./state.ts";

/** The weight that earlier tasks keep with each new one. */
const MEMORY = 0.9;

function unitsOf({ inputs }: Task): number {
  return inputs.length === 0 ? 1 : sumOf(inputs, ({ from, to }) => to - from);
}

/** Adds a finished task to its stage's profile. */
export function observe(state: State, { profile }: Stage, task: Task, seconds: number): void {
  if (profile.tasks === 0) state.forecastAt = -Infinity;
  profile.tasks = profile.tasks * MEMORY + 1;
  profile.units = profile.units * MEMORY + unitsOf(task);
  profile.seconds = profile.seconds * MEMORY + Math.max(seconds, 1e-4);
  profile.rowsOut = profile.rowsOut * MEMORY + sumOf(task.outputs, ({ ref }) => ref.rows);
  profile.bytesOut = profile.bytesOut * MEMORY + sumOf(task.outputs, ({ ref }) => ref.bytes);
}

function rowsPerUnit({ profile }: Stage): number | undefined {
  return profile.units > 0 ? profile.rowsOut / profile.units : undefined;
}

export function updateForecasts(state: State): void {
  state.forecastAt = state.now;
  for (const stage of state.stages) {
    const remainingUnits = unitsLeft(stage);
    const perUnit = secondsPerUnit(stage);
    stage.forecast = {
      remainingUnits,
      remainingSeconds:
        remainingUnits === undefined || perUnit === undefined ? undefined : remainingUnits * perUnit,
      drainSeconds: isSource(stage) && !stage.done ? drainSeconds(state, stage) : undefined,
    };
  }
}

/** Needs the forecasts of the stage's producers. */
function unitsLeft(stage: Stage): number | undefined {
  if (isOver(stage)) return 0;
  const { book, profile } = stage;
  const taken = book.openTasks * (profile.tasks > 0 ? profile.units / profile.tasks : 1);
  if (book.closed) return taken;
  const later = ((stage.spec.epochs ?? 1) - 1 - (book.epoch ?? 0)) * book.splits.length;
  if (isSource(stage)) return book.listed ? taken + untakenUnits(stage) + later : undefined;
  let coming = untakenUnits(stage);
  for (const producer of stage.producers) {
    if (isOver(producer)) continue;
    const [units, ratio] = [producer.forecast.remainingUnits, rowsPerUnit(producer)];
    if (units === undefined || ratio === undefined) return undefined;
    coming += units * ratio;
  }
  return taken + Math.min(coming, rowLimit(stage.spec) - book.rowsTaken);
}

/**
 * The time in which the stages below a source absorb one task's output. They work at the same time, so it is
 * the time of the slowest stage or of the scarcest resource, and not the sum.
 */
function drainSeconds(state: State, source: Stage): number | undefined {
  const rowsOut = new Map([[source, rowsPerUnit(source)]]);
  const busy = { cpu: 0, gpu: 0 };
  let slowest = 0;
  for (const stage of state.stages) {
    if (!source.below.has(stage) || stage.book.closed) continue;
    const rowsIn = sumOf(stage.producers, (producer) => rowsOut.get(producer) ?? 0);
    rowsOut.set(stage, rowsIn * (rowsPerUnit(stage) ?? 1));
    const seconds = rowsIn * (secondsPerUnit(stage) ?? 0);
    const slots = Math.min(stage.capacity, stage.spec.instances?.max ?? Infinity);
    slowest = Math.max(slowest, seconds / Math.max(1, slots));
    busy.cpu += seconds * stage.needs.cpu;
    busy.gpu += seconds * stage.needs.gpu;
  }
  if (slowest === 0) return undefined;
  const { cpu, gpu } = state.supply;
  return Math.max(slowest, cpu > 0 ? busy.cpu / cpu : 0, gpu > 0 ? busy.gpu / gpu : 0);
}

/** The rows that a stage's running tasks have taken, and those that they are known to have computed. */
function rowsUnderway(stage: Stage): { taken: number; computed: number } {
  const runs = isSource(stage) ? [] : openRuns(stage);
  return {
    taken: sumOf(runs, ({ task }) => unitsOf(task)),
    // A step counts a whole partition as in when it begins it.
    computed: sumOf(runs, ({ usage }) =>
      Math.min(usage?.steps[0]?.rowsIn ?? 0, usage?.steps[0]?.rowsOut ?? 0),
    ),
  };
}

/** The share of the job's work that is done, from 0 to 1. Stages weigh by their time, once that is known. */
export function progressOf({ stages }: State): number {
  const shares = new Map<Stage, number>();
  let [done, total] = [0, 0];
  for (const stage of stages) {
    if (stage.spec.rewrites !== undefined) continue;
    const { book, forecast } = stage;
    const finished = isSource(stage) ? book.endedTasks : book.steps[0]!.rowsIn;
    const left =
      forecast.remainingUnits ?? (isSource(stage) ? untakenUnits(stage) + book.openTasks + 1 : Infinity);
    const { taken, computed } = rowsUnderway(stage);
    const share = isOver(stage) ? 1 : (finished + computed) / Math.max(1, finished + Math.max(left, taken));
    shares.set(stage, share);
    const weight = share > 0 ? ((secondsPerUnit(stage) ?? 0) * (finished + computed)) / share : 0;
    done += weight * share;
    total += weight;
  }
  const mean = sumOf(shares.values(), (share) => share) / shares.size;
  const allMeasured = [...shares].every(
    ([stage, share]) => stage.done || (share > 0 && stage.profile.tasks > 0),
  );
  // The time of consumers is not measured, and the job is no further than they are.
  const served = [...shares].find(([{ serving }]) => serving)?.[1] ?? 1;
  return Math.min(served, allMeasured && total > 0 ? done / total : mean);
}
