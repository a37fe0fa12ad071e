import type { Task } from "../../protocol/journal.ts";
import { sumOf } from "../../support/iterables.ts";
import type { Stage } from "../model/stage.ts";
import type { Cluster } from "../placement/cluster.ts";

/** The weight that earlier tasks keep with each new one. */
const DECAY = 0.9;
const REFRESH_SECONDS = 0.1;

/** What has been measured of a stage, and what follows from it. A unit is a row, or for a source a split. */
interface Forecast {
  /** These five are sums over finished tasks, in which recent ones weigh more. */
  tasks: number;
  units: number;
  seconds: number;
  rowsOut: number;
  bytesOut: number;
  setupSeconds?: number;
  /** The rest are missing until the stages concerned have finished a task. */
  remainingUnits?: number;
  remainingSeconds?: number;
  /** For a source: the time in which the stages below it absorb one task's output. */
  drainSeconds?: number;
}

export function unitsOf({ inputs }: Task): number {
  return inputs.length === 0 ? 1 : sumOf(inputs, ({ from, to }) => to - from);
}

/** Profiles the stages as they run, and estimates the work that each has left. */
export class Forecasts {
  readonly #cluster: Cluster;
  readonly #stages: Forecast[];
  #refreshedAt = -Infinity;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#stages = cluster.job.stages.map(() => ({
      tasks: 0,
      units: 0,
      seconds: 0,
      rowsOut: 0,
      bytesOut: 0,
    }));
  }

  of({ id }: Stage): Forecast {
    return this.#stages[id]!;
  }

  secondsPerUnit(stage: Stage): number | undefined {
    const { units, seconds } = this.of(stage);
    return units > 0 ? seconds / units : undefined;
  }

  #rowsPerUnit(stage: Stage): number | undefined {
    const { units, rowsOut } = this.of(stage);
    return units > 0 ? rowsOut / units : undefined;
  }

  onTaskFinished(stage: Stage, task: Task, seconds: number): void {
    const profile = this.of(stage);
    if (profile.tasks === 0) this.#refreshedAt = -Infinity;
    profile.tasks = profile.tasks * DECAY + 1;
    profile.units = profile.units * DECAY + unitsOf(task);
    profile.seconds = profile.seconds * DECAY + Math.max(seconds, 1e-4);
    profile.rowsOut = profile.rowsOut * DECAY + sumOf(task.outputs, ({ ref }) => ref.rows);
    profile.bytesOut = profile.bytesOut * DECAY + sumOf(task.outputs, ({ ref }) => ref.bytes);
  }

  refresh(): void {
    const { now, stages } = this.#cluster.job;
    if (now - this.#refreshedAt < REFRESH_SECONDS) return;
    this.#refreshedAt = now;
    for (const stage of stages) {
      const [forecast, units, perUnit] = [this.of(stage), this.#unitsLeft(stage), this.secondsPerUnit(stage)];
      forecast.remainingUnits = units;
      forecast.remainingSeconds = units === undefined || perUnit === undefined ? undefined : units * perUnit;
      forecast.drainSeconds = stage.isSource && stage.isOpen ? this.#drainSeconds(stage) : undefined;
    }
  }

  /** Needs the forecasts of the stage's producers. */
  #unitsLeft(stage: Stage): number | undefined {
    if (stage.state === "done") return 0;
    const { progress, spec, input } = stage;
    const { tasks, units } = this.of(stage);
    const taken = progress.openTasks * (tasks > 0 ? units / tasks : 1);
    if (progress.closed) return taken;
    const later = ((spec.epochs ?? 1) - 1 - (progress.epoch ?? 0)) * progress.splits.length;
    if (stage.isSource) return progress.listed ? taken + input.untaken() + later : undefined;
    let coming = input.untaken();
    for (const producer of stage.producers) {
      if (producer.state === "done") continue;
      const [left, ratio] = [this.of(producer).remainingUnits, this.#rowsPerUnit(producer)];
      if (left === undefined || ratio === undefined) return undefined;
      coming += left * ratio;
    }
    return taken + Math.min(coming, stage.rowsWanted);
  }

  /** The stages work at the same time, so this is the time of the slowest stage or the scarcest resource, not the sum. */
  #drainSeconds(source: Stage): number | undefined {
    const rowsOut = new Map([[source, this.#rowsPerUnit(source)]]);
    const busy = { cpu: 0, gpu: 0 };
    let slowest = 0;
    for (const stage of this.#cluster.job.stages) {
      if (!source.below.has(stage) || stage.progress.closed) continue;
      const rowsIn = sumOf(stage.producers, (producer) => rowsOut.get(producer) ?? 0);
      rowsOut.set(stage, rowsIn * (this.#rowsPerUnit(stage) ?? 1));
      const seconds = rowsIn * (this.secondsPerUnit(stage) ?? 0);
      slowest = Math.max(slowest, seconds / this.#cluster.parallelism(stage));
      busy.cpu += seconds * stage.needs.cpu;
      busy.gpu += seconds * stage.needs.gpu;
    }
    if (slowest === 0) return undefined;
    const { cpu, gpu } = this.#cluster.supply;
    return Math.max(slowest, cpu > 0 ? busy.cpu / cpu : 0, gpu > 0 ? busy.gpu / gpu : 0);
  }
}
