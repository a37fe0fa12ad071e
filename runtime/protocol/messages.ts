import type { Columns } from "../data/types/model.ts";
import type { StorageUsage } from "../storage/usage.ts";
import type { Failure } from "../support/errors.ts";
import type { Warning } from "../support/warnings.ts";
import type { Resources } from "./plan.ts";
import type {
  Attempt,
  CrashedCall,
  Cut,
  PartitionRef,
  ResidentPartition,
  RunContext,
  SkippedRow,
  StagedFile,
  Usage,
} from "./work.ts";

/**
 * Executors dial the driver's WebSocket at `EXECUTOR_PATH` with `Authorization: Bearer <token>`.
 * Each frame is a JSON array of messages, and order is kept in both directions.
 */
export const PROTOCOL_VERSION = 2;
export const EXECUTOR_PATH = "/executors";
export const MAX_FRAME_BYTES = 64 * 2 ** 20;

/** What an executor has in memory, and the `host:port` at which it serves that. */
export interface Inventory {
  address: string;
  partitions: ResidentPartition[];
}

export type DriverMessage =
  /** The answer to `hello`. Instances of another run are stopped. */
  | { kind: "welcome"; generation: number; context: RunContext; leaseSeconds: number }
  /** Sent several times a lease. An executor that hears nothing for a lease dials again. */
  | { kind: "ping" }
  /** `gpus` are indexes into the executor's devices. Answered by `instanceReady` or `instanceEnded`. */
  | { kind: "startInstance"; instance: string; stage: number; gpus: number[] }
  /** Sent only to an instance with no attempt. Answered by `instanceEnded`. */
  | { kind: "stopInstance"; instance: string }
  /**
   * Answered, in the end, by exactly one `finished` or `failed`. An instance may get a second attempt early:
   * it fetches its inputs at once, and computes when the first has asked for its last credit or has ended.
   */
  | { kind: "start"; attempt: Attempt }
  | { kind: "credit"; attempt: string }
  | { kind: "abort"; attempt: string }
  /** Frees partitions from memory. With `request`, it is answered by `released`. */
  | { kind: "release"; locations: string[]; request?: number }
  /** Moves all partitions from memory to storage. `forGood`: and takes no more. */
  | { kind: "spill"; forGood: boolean }
  /** The job is over, or this driver will never accept the executor: close the instances and exit. */
  | { kind: "shutdown"; error?: string };

export type AttemptFailure =
  /** Repeating it would not help: the job fails. */
  | { type: "error"; failure: Failure }
  /** The worker died, froze, was killed for a time-out, or cannot go on with this attempt. */
  | { type: "crash"; cause: string; call?: CrashedCall }
  /** It gave other rows than the recorded output with this index, or than the history of its source. */
  | { type: "diverged"; index?: number; difference: string }
  /** These inputs, by index, are missing or damaged. */
  | { type: "inputLost"; inputs: number[] }
  /** Stopped by `abort`, handed back in a drain, or lost with a worker before it began to compute. */
  | { type: "aborted" };

export type AttemptMessage =
  /**
   * Asks for credit for the next new output. The attempt computes nothing until `credit` arrives, and has one
   * request open at most. `last` says that it has nothing left to compute. A stage that is not
   * deterministic publishes without asking.
   */
  | { kind: "needCredit"; attempt: string; bytes: number; last: boolean }
  /** Outputs are reported in the order of `index`, once they are in storage or with their `objectStore`. */
  | {
      kind: "published";
      attempt: string;
      index: number;
      partition: PartitionRef;
      /** Absent for an output that is rebuilt. */
      cut?: Cut;
      schema: Columns;
      objectStore?: string;
    }
  /** New bad rows. Each is reported before any output that leaves it out. */
  | { kind: "skipped"; attempt: string; rows: SkippedRow[] }
  /** A `serve` stage holds the attempt's rows in memory, and wants its next task. */
  | { kind: "absorbed"; attempt: string }
  /** No consumer of a `serve` stage wants more rows. */
  | { kind: "unwanted"; attempt: string }
  /** Where the attempt's instance takes consumers, and the key that it asks of them. */
  | { kind: "listening"; attempt: string; host: string; port: number; key: string }
  /** About once a second while the attempt runs. */
  | { kind: "progress"; attempt: string; usage: Usage }
  /** `schema` is that of the last step's output where it is known, even if there were no rows. */
  | { kind: "finished"; attempt: string; usage: Usage; files: StagedFile[]; schema?: Columns }
  | { kind: "failed"; attempt: string; failure: AttemptFailure };

export type ExecutorMessage =
  | AttemptMessage
  /** An executor aborts its attempts when a connection ends, and offers its loaded instances on the next. */
  | {
      kind: "hello";
      version: number;
      name: string;
      pool: string;
      slots: Resources;
      run?: string;
      instances: { instance: string; stage: number; gpus: number[] }[];
      inventory?: Inventory;
    }
  /** Sent several times a lease. */
  | { kind: "heartbeat"; storage: StorageUsage[] }
  /** The executor got SIGTERM: it finishes or hands back what it has, then leaves. */
  | { kind: "draining" }
  /** The partition has left memory for storage. */
  | { kind: "spilled"; location: string }
  /** None of the request's partitions is in memory now. Those in `stored` may be in storage. */
  | { kind: "released"; request: number; stored: string[] }
  | { kind: "instanceReady"; instance: string; setupSeconds: number }
  /** Follows the `failed` of its attempts. `failure`: its set-up or `close` threw. `crash`: it died. */
  | { kind: "instanceEnded"; instance: string; failure?: Failure; crash?: string }
  /** What a worker has counted since its last report. */
  | { kind: "warnings"; warnings: Warning[] }
  /** Something to tell the user once for the whole job, such as a model that runs on the CPU. */
  | { kind: "notice"; stage: string; message: string };
