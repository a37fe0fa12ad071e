import type { Step } from "../../plan/plan.ts";
import type { Cut, Position } from "../../protocol/work.ts";
import { CallLog } from "./call-log.ts";

/**
 * Finds the places in a task's output where every step is between two calls. All rows before such a checkpoint come
 * from input before its position, and all rows after it from input after, whatever the functions do with them.
 */
export class Checkpoints {
  readonly start: Position;
  /** For each step that calls a function. The others give the rows that they take. */
  readonly logs: (CallLog | undefined)[];

  constructor(steps: Step[], from?: Position) {
    const start = (this.start = from ?? Array<number>(steps.length + 1).fill(0));
    this.logs = steps.map((step, at) => ("fn" in step ? new CallLog(start[at]!, start[at + 1]!) : undefined));
  }

  /** The last checkpoint with at most `rows` rows of output, unless it has fewer than `least`. */
  lastWithin(rows: number, least: number): Position | undefined {
    const position = [...this.logs.map(() => Infinity), rows];
    // Each step lowers the counts on both its sides to an end of its own, until they all agree.
    for (let at = this.logs.length - 1; at >= 0;) {
      const [input, output] = [position[at]!, position[at + 1]!];
      const both = Math.min(input, output);
      [position[at], position[at + 1]] = this.logs[at]?.floor(input, output) ?? [both, both];
      if (position.at(-1)! < least) return undefined;
      at += position[at + 1]! < output && at < this.logs.length - 1 ? 1 : -1;
    }
    return position;
  }

  /** Describes a cut after `rows` rows of output. Later cuts must have more. */
  cutAt(rows: number): Cut {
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
