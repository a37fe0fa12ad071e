import type { AttemptMessage, DriverMessage, ExecutorMessage, Inventory } from "../protocol/messages.ts";
import type { Pool, Resources } from "../protocol/plan.ts";
import type { SkippedRow, Split } from "../protocol/work.ts";
import type { Failure } from "../support/errors.ts";
import type { LedgerRecord } from "./ledger.ts";

export type Event =
  | AttemptMessage
  | Extract<ExecutorMessage, { kind: "instanceReady" | "instanceEnded" }>
  | {
      kind: "executorJoined";
      name: string;
      pool: string;
      slots: Resources;
      instances: { instance: string; stage: number; gpus: number[] }[];
      inventory?: Inventory;
    }
  | { kind: "executorDraining"; name: string }
  | { kind: "executorLost"; name: string }
  | { kind: "spilled"; name: string; location: string }
  | { kind: "listed"; stage: number; splits: Split[]; last: boolean }
  /** These `delete` commands have been carried out. */
  | { kind: "deleted"; objects: Garbage[] }
  | { kind: "poolsChanged"; pools: Pool[] }
  /** A few times a second. */
  | { kind: "tick" };

/** An object to delete, with the room that it takes until then. */
export interface Garbage {
  location: string;
  stage: number;
  bytes: number;
  /** The executor that may have it in memory. */
  owner?: string;
}

/** The caller carries these out in order. */
export type Command =
  | { kind: "record"; record: LedgerRecord }
  | { kind: "send"; executor: string; message: DriverMessage }
  /** Must wait until the journal has committed every earlier record. Answer with `deleted`. */
  | { kind: "delete"; object: Garbage }
  /** The stage has handled all its rows. A `rewrite` stage waits to be given its splits after its sink's. */
  | { kind: "stageDone"; stage: number }
  | { kind: "span"; span: Span }
  | { kind: "skipped"; rows: SkippedRow[] }
  | { kind: "warn"; stage?: number; message: string }
  | { kind: "fail"; failure: Failure }
  /** Every stage is done and every instance has closed. */
  | { kind: "finish" };

/** An attempt that has ended. Times are on the clock given to `step`. */
export interface Span {
  task: number;
  stage: number;
  executor: string;
  instance?: string;
  gpus: number[];
  startedAt: number;
  computedAt?: number;
  endedAt: number;
  pauses: [number, number][];
  outcome: "finished" | "failed" | "aborted";
  replay: boolean;
}

/** Why a stage is not starting more tasks. */
export type WaitReason =
  | "NoInput"
  | "FillingBatch"
  | "BufferFull"
  | "AdmissionBudget"
  | "NoCpu"
  | "NoGpu"
  | "NoMemory"
  | "NoCustomResource"
  | "NoExecutor"
  | "InstancesStarting"
  | "InstancesBusy"
  | "ConsumersBusy"
  | "StageBarrier"
  | "FixedSlots"
  | "RebuildingInput";
