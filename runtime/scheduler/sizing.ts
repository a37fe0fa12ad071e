import type { Attempt } from "../protocol/work.ts";
import { MiB } from "../support/units.ts";
import type { Portion } from "./input-queue.ts";
import { rowLimit } from "./ledger.ts";
import type { Stage, State } from "./state.ts";

/** Long enough to hide a task's fixed costs, short enough for slots to move between stages. */
export const TASK_SECONDS = 1;
/** Work shorter than this is not worth dividing, or hurrying for. */
const TRIVIAL_SECONDS = 0.02;
/** A stage's first tasks are small, since a row may take a microsecond or a minute. */
const PROBE_ROWS = 256;
const PROBE_SLICE_BYTES = 32 * MiB;
/** Fetching this much for each second of computing costs a few percent. */
const SLICE_BYTES_PER_SECOND = 32 * MiB;
const SMALL_BYTES = MiB;
const SINK_TASK_BYTES = 16 * MiB;

export function secondsPerUnit({ profile }: Stage): number | undefined {
  return profile.units > 0 ? profile.seconds / profile.units : undefined;
}

/** Whether the stage runs no code but the engine's, which takes time by the byte and not by the row. */
export function isPlain({ spec }: Stage): boolean {
  return spec.steps.every(
    (step) => step.kind === "limit" || step.kind === "serve" || (step.kind === "write" && !step.write.module),
  );
}

function wholeBatches(rows: number, batchRows: number): number {
  return Math.max(1, Math.floor(rows / batchRows)) * batchRows;
}

/** Shares shrink with the queue, so that all slots finish together. */
export function portionFor(state: State, stage: Stage): Portion {
  const { spec, queue, book } = stage;
  const maxRows = (book.epochEnd ?? rowLimit(spec)) - book.rowsTaken;
  const limits = { maxRows, bytes: state.plan.partitionSize, maxBytes: state.buffer.share };
  const slots = Math.max(1, Math.min(stage.capacity, spec.instances?.max ?? Infinity));
  if (isPlain(stage)) {
    const bytes = Math.min(limits.bytes, Math.max(SINK_TASK_BYTES, queue.bytes / slots));
    return { ...limits, bytes, rows: Math.min(maxRows, queue.rows), sliceBytes: 0 };
  }

  const inFlight = spec.batchRows * Math.max(...spec.steps.map(({ concurrency }) => concurrency));
  const share = Math.max(inFlight, Math.ceil(queue.rows / slots));
  const perRow = secondsPerUnit(stage);
  if (perRow === undefined) {
    const rows = wholeBatches(Math.min(share, Math.max(inFlight, PROBE_ROWS)), spec.batchRows);
    return { ...limits, rows, sliceBytes: PROBE_SLICE_BYTES };
  }
  // Concurrent calls thin out at a task's end, so it should hold several rounds of them.
  const longest = Math.max(TASK_SECONDS / perRow, inFlight > spec.batchRows ? 8 * inFlight : 0);
  const rows = wholeBatches(Math.min(longest, Math.max(share, TRIVIAL_SECONDS / perRow)), spec.batchRows);
  return { ...limits, rows, sliceBytes: Math.max(SMALL_BYTES, rows * perRow * SLICE_BYTES_PER_SECOND) };
}

export function smallBytes({ plan }: State): number {
  return Math.min(SMALL_BYTES, plan.partitionSize / 2);
}

/** Input so small and so fresh that a contested slot is better spent elsewhere while more gathers. */
export function isTrickle(state: State, stage: Stage): boolean {
  const { queue } = stage;
  if (queue.rows === 0 || state.now - queue.since > TASK_SECONDS) return false;
  if (queue.bytes >= smallBytes(state)) return false;
  if (rowLimit(stage.spec) < Infinity || stage.book.endedTasks === 0) return false;
  return isPlain(stage) || queue.rows * (secondsPerUnit(stage) ?? Infinity) < TRIVIAL_SECONDS;
}

/** How a task should cut its output, to suit the stages that read it. */
export function cutFor(state: State, stage: Stage): Attempt["cut"] {
  const open = stage.consumers.filter(({ book }) => !book.closed);
  const alignRows = Math.max(1, ...open.map(({ spec }) => spec.batchRows));
  const cut = { bytes: state.plan.partitionSize, alignRows };
  if (open.length === 0) return cut;
  const stillWanted = Math.max(...open.map(({ spec, book }) => rowLimit(spec) - book.rowsTaken));
  const rows = Math.min(stillWanted, wholeBatches(rowsForOneTask(stage, open), alignRows));
  return rows < Infinity ? { ...cut, rows } : cut;
}

/** Bulky rows are cut to what one task downstream takes, as sharing their partition would fetch it many times. */
function rowsForOneTask({ profile }: Stage, consumers: Stage[]): number {
  const perRow = Math.max(...consumers.map((next) => (isPlain(next) ? 0 : (secondsPerUnit(next) ?? 0))));
  if (perRow === 0 || profile.bytesOut === 0) return Infinity;
  return Math.max(TASK_SECONDS / perRow, (SMALL_BYTES * profile.rowsOut) / profile.bytesOut);
}
