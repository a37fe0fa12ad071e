import type { PhysicalStage, Plan, Pool, Resources } from "../protocol/plan.ts";
import type { CrashedCall, Cut, PartitionRef, Position, Usage } from "../protocol/work.ts";
import { applyRecord } from "./apply-record.ts";
import type { Worklist } from "./collections.ts";
import type { Command, WaitReason } from "./events.ts";
import type { InputQueue } from "./input-queue.ts";
import type { Book, Ledger, LedgerRecord, Partition, Task } from "./ledger.ts";

/** All that the scheduler knows. Only `ledger` outlives the driver. Times are in seconds. */
export interface State {
  plan: Plan;
  ledger: Ledger;
  settings: Settings;
  policy: Policy;
  stages: Stage[];
  pools: Map<string, PoolState>;
  executors: Map<string, Executor>;
  instances: Map<string, Runner>;
  runs: Map<string, Run>;
  /** The partitions that are in storage, or in an executor's memory. */
  copies: Map<Partition, Copy>;
  /** Partitions of an earlier driver that an executor may yet bring back. */
  awaited: Set<Partition>;
  /** Copies to free unless something still needs them. */
  released: Set<Partition>;
  /** How many of a partition's readers are tasks of `serve` that hold their rows in memory. */
  absorbed: Map<Partition, number>;
  rebuilds: Rebuilds;
  troubles: Map<Task, Trouble>;
  /** The times that each partition has been found missing or damaged. */
  losses: WeakMap<Partition, number>;
  buffer: { limit: number; share: number; bytes: number; peak: number; spilled: number; deleting: number };
  /** Runners from which an event is due. With none, and nothing being deleted, the job stands still. */
  movingRunners: number;
  /** Executors whose CPUs were freed in this step. */
  freed: Set<Executor>;
  /** Only the work that ends a stall may start. */
  rescuing: boolean;
  stillSince?: number;
  /** Of all executors together, in thousandths. */
  supply: { cpu: number; gpu: number };
  slotSeconds: Record<"cpu" | "gpu", { total: number; busy: number }>;
  forecastAt: number;
  tickedAt: number;
  over: boolean;
  serial: number;
  now: number;
  commands: Command[];
}

export interface Settings {
  /** Makes the names of attempts and instances unique across drivers. */
  epoch: number;
  executorWaitSeconds: number;
  /** How long a new driver waits for the partitions that executors hold, before it rebuilds them. */
  rejoinSeconds?: number;
  /** Where an attempt stores an output, so that one which was never reported can be deleted. */
  locate: (attempt: string, index: number) => string;
}

export interface Policy {
  /** Whether `bufferLimit` applies. */
  capped: boolean;
  /** Why the stage may not start a task now, although it has input. */
  holdBack(state: State, stage: Stage): WaitReason | undefined;
  /** If present, a stage's tasks are dealt in turn to this many lanes, each of which runs one at a time. */
  lanes?(state: State, stage: Stage): number;
}

export interface Stage {
  id: number;
  spec: PhysicalStage;
  book: Book;
  needs: Needs;
  producers: Stage[];
  consumers: Stage[];
  /** Every stage downstream of it. */
  below: Set<Stage>;
  queue: InputQueue;
  /** Tasks that have not ended and are not running, with their place in the stage's order. */
  pending: Map<Task, number>;
  turns: number;
  runs: Set<Run>;
  /** Runs that wait for credit, oldest first. */
  paused: Set<Run>;
  /** Runs with outputs that wait for a checkpoint, and since when. */
  withholding: Map<Run, number>;
  runners: Set<Runner>;
  starting: number;
  freeExecutors: Worklist<Executor>;
  idleInstances: Worklist<Runner>;
  busyInstances: Worklist<Runner>;
  /** Tasks that the present executors could run at once, if they ran nothing else. */
  capacity: number;
  /** Bytes of its outputs that are stored, promised, or about to be deleted. */
  buffered: number;
  deleting: number;
  /** Room that other stages leave free for it. */
  reserve: number;
  /** A request for credit was refused in this step. */
  refused: boolean;
  done: boolean;
  /** It has further epochs to run, so `done` speaks only of this one. */
  repeats: boolean;
  /** For a `serve` stage. `isUntouched`: none of its tasks has ever started. */
  serving?: { epochs: number; isUntouched: boolean; evictions?: { progress: number; count: number } };
  /** It lost an instance to end a stall, so it no longer starts any ahead of its input. */
  evicted: boolean;
  warnedOfSize: boolean;
  setupCrashes: number;
  /** The schemas that are already merged into the book's. */
  schemas: Set<string>;
  profile: Profile;
  forecast: Forecast;
  waiting?: WaitReason;
  /** The reason that time is being counted under, and since when. */
  counting?: WaitReason;
  countingSince: number;
  stats: Stats;
}

/** `cpu` and `gpu` are in thousandths, so that fractions add up exactly. */
export interface Needs extends Resources {
  /** It needs something that a paused task or an idle instance keeps: all but CPU. */
  holds: boolean;
}

/** Sums over finished tasks, in which recent ones weigh more. */
export interface Profile {
  tasks: number;
  /** Rows, or splits for a source. */
  units: number;
  seconds: number;
  rowsOut: number;
  bytesOut: number;
  setupSeconds?: number;
}

/** Parts are missing until the stages concerned have finished a task. */
export interface Forecast {
  remainingUnits?: number;
  remainingSeconds?: number;
  /** For a source: the time in which the stages below it absorb one task's output. */
  drainSeconds?: number;
}

/** Since this driver started. */
export interface Stats {
  retried: number;
  replayed: number;
  bytesIn: number;
  bytesOut: number;
  fetchSeconds: number;
  publishSeconds: number;
  pausedSeconds: number;
  busySeconds: number;
  computeSeconds: number[];
  waitSeconds: Partial<Record<WaitReason, number>>;
}

export interface PoolState {
  spec: Pool;
  executors: Set<Executor>;
  desired: number;
  /** Since when fewer have been wanted, and the most that were wanted in that time. */
  lower?: { since: number; most: number };
}

export interface Executor {
  name: string;
  pool: string;
  slots: Needs;
  /** The stages that may run here. */
  hosts: Set<Stage>;
  activeCpu: number;
  /** CPU of paused tasks, by their stage. Stages downstream of it may use it. */
  lentCpu: Map<Stage, number>;
  /** What is free on each device. */
  devices: number[];
  usedMemory: number;
  usedCustom: Map<string, number>;
  runners: Set<Runner>;
  /** The partitions in its memory, by location, and the `host:port` at which it serves them. */
  held: Map<string, Partition>;
  address?: string;
  /** A fetch from it has failed, so it has been told to hold no more. */
  isDistrusted?: boolean;
  /** Why it takes no new work. `surplus`: it is drained, and the operator may delete it. */
  leaving?: "signal" | "scaleIn" | "surplus" | "gone";
}

/** What holds resources: a long-lived instance, or the worker of one attempt of a stateless stage. */
export interface Runner {
  instance?: string;
  stage: Stage;
  executor: Executor;
  gpus: number[];
  phase: "starting" | "ready" | "stopping" | "gone";
  runs: Run[];
  cpu: "active" | "lent" | "none";
  moving: boolean;
  idleSince: number;
  /** It takes no more tasks, and is replaced. */
  isSpent?: boolean;
}

/** An attempt in progress. */
export interface Run {
  id: string;
  task: Task;
  turn: number;
  runner: Runner;
  inputs: { partition: Partition; copy: Copy }[];
  /** The checkpoint at which it began. */
  from?: Position;
  /** It only rebuilds lost outputs. */
  replay: boolean;
  /** Room for outputs that are not yet reported. */
  grants: { index: number; bytes: number }[];
  nextIndex: number;
  /** The bytes of its open request for credit. */
  asking?: number;
  /** It has nothing left to compute. */
  last: boolean;
  /** It has paused so that a stage downstream gets its CPU. */
  yielding: boolean;
  aborting: boolean;
  /** For a task of `serve`: its inputs, once it holds their rows in memory. */
  absorbed?: Partition[];
  /** Outputs that it has reported and that do not count yet. */
  withheld: Output[];
  /** The stage and key of each row that its task has skipped, from the first report of one. */
  skippedKeys?: Set<string>;
  usage?: Usage;
  startedAt?: number;
  computedAt?: number;
  pauses: [number, number][];
}

export interface Output {
  ref: PartitionRef;
  cut?: Cut;
  owner?: Executor;
}

export interface Copy {
  ref: PartitionRef;
  /** Without one, it is in storage. */
  owner?: Executor;
  /** Runs that were given this copy. */
  readers: number;
}

/** What must be made again for the pending tasks to have their inputs. */
export interface Rebuilds {
  stale: boolean;
  /** For each stage, the tasks to replay and which of their outputs are needed. */
  replays: Map<Task, Set<Partition>>[];
  /** Inputs of those replays. */
  pinned: Set<Partition>;
  underway: Set<Partition>;
}

/** A task's faults since it last made progress. */
export interface Trouble {
  crashedCalls: CrashedCall[];
  crashes: number;
  lostExecutors: number;
  mostSkipped: number;
}

/** Changes the ledger, and has the change journalled. */
export function record(state: State, entry: LedgerRecord): void {
  applyRecord(state.ledger, entry, (partition) => state.released.add(partition));
  state.commands.push({ kind: "record", record: entry });
}

export function fail(state: State, reason: string, message: string): void {
  if (!state.over) state.commands.push({ kind: "fail", failure: { reason, message } });
  state.over = true;
}

export function isSource(stage: Stage): boolean {
  return stage.producers.length === 0;
}

export function isOver({ done, repeats }: Stage): boolean {
  return done && !repeats;
}

/** Splits or rows that no task has taken yet. */
export function untakenUnits({ book, queue, producers, spec }: Stage): number {
  if (book.closed || (spec.splitSeed !== undefined && !book.listed)) return 0;
  if (producers.length > 0) return queue.rows;
  return book.splits.length - book.nextSplit + (book.redoSplits?.length ?? 0);
}

/** Whether it has anything to run, apart from what is running. */
export function hasWork(state: State, stage: Stage): boolean {
  return untakenUnits(stage) > 0 || stage.pending.size > 0 || state.rebuilds.replays[stage.id]!.size > 0;
}

/** The runs of a stage's open tasks. It leaves out replays, and runs that were cut and have not stopped yet. */
export function openRuns({ runs }: Stage): Run[] {
  return [...runs].filter(({ replay, task }) => !replay && !task.ended);
}
