import type { Columns } from "../arrow/model.ts";
import type { Plan } from "../plan/plan.ts";
import type { ObjectInfo } from "../storage/storage.ts";

/** What every worker of a run knows. */
export interface RunContext {
  job: string;
  /** Names one run of the job. It stays the same when the run is resumed. */
  run: string;
  plan: Plan;
  /** The folder that modules and relative paths in arguments resolve against. */
  codeDir: string;
  /** The folder for partitions. */
  scratchUrl: string;
  /** Under the direct transport, an executor adds this for its workers. */
  holder?: HolderAccess;
}

export interface HolderAccess {
  /** The `host:port` of the worker's own executor. */
  address: string;
  /** Signs requests to any executor of the job. */
  key: string;
}

/** The input of one source task. */
export interface Split {
  /** The objects that it reads, whole or in part. */
  files: ObjectInfo[];
  /** JSON that only its format understands: a byte range, row groups, a range of ids. */
  part?: unknown;
}

/** A partition. Under the direct transport, `location` is where it goes if it is spilled. */
export interface PartitionRef {
  location: string;
  rows: number;
  bytes: number;
  /** Covers the stored bytes. Equal rows give an equal digest. */
  digest: string;
  /** Covers only which source rows these are, and their order. */
  rowsDigest: string;
}

/** An output of a task that is in an executor's memory. */
export interface HeldPartition {
  task: number;
  index: number;
  ref: PartitionRef;
}

/** Rows `from` up to `to` of a partition that the physical stage `producer` made. */
export interface InputSlice extends PartitionRef {
  producer: number;
  /** The `host:port` of the executor that had it in memory when the attempt was sent. */
  holder?: string;
  from: number;
  to: number;
}

/** A row that `onError` skipped. Replays skip it again. */
export interface SkippedRow {
  /** The manifest's stage. */
  stage: string;
  /** Identifies the row among the inputs of that stage in its task. */
  key: string;
  /** Rows that a generator had given for it before it failed. They are kept. */
  emitted?: number;
  source: string;
  row: number;
  error: string;
  /** The row as JSON, cut to a bounded length. */
  data?: string;
}

/** The call that was running when a worker died or was killed for a time-out. */
export interface Suspect {
  stage: string;
  /** The key of the call's first row, and its number of rows. */
  key: string;
  rows: number;
  /** For people: "exited with code 0", "killed by SIGKILL, probably out of memory". */
  cause: string;
  timedOut: boolean;
}

/** A sink's file that is complete but not yet shown. */
export interface StagedFile {
  url: string;
  rows: number;
  bytes: number;
  schema: Columns;
  /** Where it will be shown, relative to the sink: a Hive folder, or the file name that a row gave. */
  folder?: string;
  name?: string;
}

/** One execution of a task. */
export interface Attempt {
  /** Unique in the run, across drivers, and safe in an object name. */
  id: string;
  /** The same for every attempt of the task. */
  task: number;
  stage: number;
  /** The instance to run on. Without one, any worker will do. */
  instance?: string;
  /** The epoch of `serve`, from 0, that its rows are for. Absent means 0. */
  epoch?: number;
  /** For a `serve` stage. `isFirst`: no consumer can have had a row. Tasks before `oldestTask` are done for good. */
  serving?: { isFirst: boolean; oldestTask: number };
  split?: Split;
  inputs: InputSlice[];
  /** Outputs of earlier attempts: cut at these row counts, compare, and publish only those in `rebuild`. */
  recorded: Pick<PartitionRef, "rows" | "digest" | "rowsDigest">[];
  /** Indexes into `recorded`. Their room is already granted, so they need no credit. */
  rebuild: number[];
  /** After the recorded outputs: go on to new ones, expect the end of the rows, or just stop. */
  ending: "continue" | "expectEnd" | "stop";
  skipped: Pick<SkippedRow, "stage" | "key" | "emitted">[];
  /** Calls that killed earlier attempts, oldest first. */
  suspects: Suspect[];
  cut: {
    /** No partition is larger, unless it is a single row. */
    bytes: number;
    /** Cut at multiples of this where one fits, and put the task's last odd rows in a partition of their own. */
    alignRows: number;
    /** Cut at this many rows too: a `limit` downstream needs no more. */
    rows?: number;
  };
}

export interface StepUsage {
  rowsIn: number;
  rowsOut: number;
  /** Calls that were repeated under `retries`. */
  retries: number;
  computeSeconds: number;
}

/** What an attempt has done so far. */
export interface Usage {
  /** One for each step of the stage. */
  steps: StepUsage[];
  /** Calls that have ended or given output, which shows progress where no rows come out. */
  calls?: number;
  /** Bytes of partitions or source files read. */
  bytesIn: number;
  /** Time that the attempt could not compute because it waited for a read, a write, or a credit. */
  fetchSeconds: number;
  publishSeconds: number;
  pausedSeconds: number;
  /** Time since it began to compute, less `pausedSeconds`. Waiting behind an earlier attempt is not counted. */
  busySeconds: number;
}
