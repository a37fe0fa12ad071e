import type { Step } from "../../protocol/plan.ts";
import type { Cut, Position, ShortBatch } from "../../protocol/work.ts";
import { CallLog } from "./call-log.ts";

/**
 * Finds the places in a task's output where every step is between two calls. All rows before such a checkpoint come
 * from input before its position, and all rows after it from input after, whatever the functions do with them.
 */
export class Checkpoints {
  readonly start: Position;
  /** For each step that calls a function. The others give the rows that they take. */
  readonly logs: (CallLog | undefined)[];
  #shortBatches: ShortBatch[] = [];

  constructor(steps: Step[], from?: Position) {
    const start = (this.start = from ?? Array<number>(steps.length + 1).fill(0));
    this.logs = steps.map((step, at) => ("fn" in step ? new CallLog(start[at]!, start[at + 1]!) : undefined));
  }

  /**
   * The last checkpoint with at most `rows` rows of output, unless it has fewer than `least`. With `steps`, it speaks of
   * only so many steps from the first.
   */
  lastWithin(rows: number, least: number, steps = this.logs.length): Position | undefined {
    const position = [...Array<number>(steps).fill(Infinity), rows];
    // Each step lowers the counts on both its sides to an end of its own, until they all agree.
    for (let at = steps - 1; at >= 0;) {
      const [input, output] = [position[at]!, position[at + 1]!];
      const both = Math.min(input, output);
      [position[at], position[at + 1]] = this.logs[at]?.floor(input, output) ?? [both, both];
      if (position.at(-1)! < least) return undefined;
      at += position[at + 1]! < output && at < steps - 1 ? 1 : -1;
    }
    return position;
  }

  noteShortBatch(step: number, end: number): void {
    this.#shortBatches.push([step, end]);
  }

  /** Describes a cut after `rows` rows of output. Later cuts must have more. */
  cutAt(rows: number): Cut {
    const cut = this.#locate(rows);
    const isBefore = ([step, end]: ShortBatch) => end <= cut.position[step]!;
    const shortBatches = this.#shortBatches.filter(isBefore);
    this.#shortBatches = this.#shortBatches.filter((batch) => !isBefore(batch));
    return shortBatches.length > 0 ? { ...cut, shortBatches } : cut;
  }

  #locate(rows: number): Cut {
    const checkpoint = this.lastWithin(rows, rows);
    if (checkpoint) {
      for (const [at, log] of this.logs.entries()) log?.forgetBefore(checkpoint[at]!);
      return { position: checkpoint, isCheckpoint: true };
    }
    const position = [rows];
    for (const log of this.logs.toReversed()) position.unshift(log?.inputFor(position[0]!) ?? position[0]!);
    return { position, isCheckpoint: false };
  }
}
