import type { DriverMessage } from "../protocol/messages.ts";
import { chooseDevices, hold, setCpu } from "./slots.ts";
import type { Executor, Run, Runner, Stage, State } from "./state.ts";

export function send(state: State, { executor }: Runner, message: DriverMessage): void {
  state.commands.push({ kind: "send", executor: executor.name, message });
}

/** Takes all but the CPU, which follows the runner's work. */
export function addRunner(
  state: State,
  stage: Stage,
  executor: Executor,
  known?: { instance: string; gpus: number[] },
): Runner {
  const pack = state.stages.some(
    (other) => !other.done && other !== stage && other.needs.gpu > stage.needs.gpu,
  );
  const runner: Runner = {
    instance: known?.instance,
    stage,
    executor,
    gpus: known?.gpus ?? chooseDevices(executor, stage.needs, pack)!,
    phase: "ready",
    runs: [],
    cpu: "none",
    moving: false,
    idleSince: state.now,
  };
  hold(executor, stage.needs, runner.gpus, 1);
  executor.runners.add(runner);
  stage.runners.add(runner);
  if (known) state.instances.set(known.instance, runner);
  return runner;
}

export function startInstance(state: State, stage: Stage, executor: Executor): void {
  const runner = addRunner(state, stage, executor);
  runner.instance = `i${state.settings.epoch}-${state.serial++}`;
  state.instances.set(runner.instance, runner);
  setPhase(state, runner, "starting");
  send(state, runner, {
    kind: "startInstance",
    instance: runner.instance,
    stage: stage.id,
    gpus: runner.gpus,
  });
}

export function stopInstance(state: State, runner: Runner): void {
  setPhase(state, runner, "stopping");
  send(state, runner, { kind: "stopInstance", instance: runner.instance! });
}

export function removeRunner(state: State, runner: Runner): void {
  const { executor, stage } = runner;
  hold(executor, stage.needs, runner.gpus, -1);
  executor.runners.delete(runner);
  stage.runners.delete(runner);
  if (runner.instance) state.instances.delete(runner.instance);
  setPhase(state, runner, "gone");
  offer(state, executor);
}

export function setPhase(state: State, runner: Runner, phase: Runner["phase"]): void {
  runner.stage.starting += Number(phase === "starting") - Number(runner.phase === "starting");
  runner.phase = phase;
  refresh(state, runner);
}

export function isIdle({ phase, runs }: Runner): boolean {
  return phase === "ready" && runs.length === 0;
}

/** Brings all that follows from a runner's phase and runs up to date. Call it after any change to them. */
export function refresh(state: State, runner: Runner): void {
  const computing = runner.runs.find((run) => !run.last);
  if (computing) computing.startedAt ??= state.now;

  const [before, use] = [runner.cpu, cpuUse(runner, computing)];
  if (use !== before) setCpu(runner, use);
  if (use !== before && use !== "active") offer(state, runner.executor);

  const moving = isMoving(runner);
  state.movingRunners += Number(moving) - Number(runner.moving);
  runner.moving = moving;

  if (!runner.instance || runner.phase !== "ready") return;
  if (runner.runs.length === 0) runner.idleSince = state.now;
  (computing ? runner.stage.busyInstances : runner.stage.idleInstances).add(runner);
}

function cpuUse(runner: Runner, computing: Run | undefined): Runner["cpu"] {
  if (runner.phase === "starting") return "active";
  if (computing) return computing.asking === undefined ? "active" : "lent";
  if (runner.runs.some((run) => run.asking !== undefined)) return "lent";
  // A worker that is storing its last output cannot take another task yet; an instance can.
  if (!runner.instance && runner.runs.length > 0) return runner.cpu;
  return "none";
}

function isMoving({ phase, runs }: Runner): boolean {
  if (phase !== "ready") return phase !== "gone";
  if (runs.some((run) => run.aborting)) return true;
  for (const run of runs) {
    if (run.absorbed) continue;
    if (run.asking === undefined || run.grants.length > 0) return true;
    // Later runs wait behind this one.
    if (!run.last) return false;
  }
  return false;
}

/** Tells the stages that the executor may have room for them. */
export function offer(state: State, executor: Executor): void {
  if (executor.leaving === "gone") return;
  state.freed.add(executor);
  for (const stage of executor.hosts) stage.freeExecutors.add(executor);
  for (const runner of executor.runners) if (runner.instance) runner.stage.idleInstances.add(runner);
}
