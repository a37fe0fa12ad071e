// Where in its input a task stands. A checkpoint is the end of an output at which no call has rows on both sides, so an
// attempt can begin there.
import type { Partition, Slice, StepCounts, Task } from "../../protocol/journal.ts";
import type { PhysicalStage } from "../../protocol/plan.ts";
import type { Position, Usage } from "../../protocol/work.ts";

/** Where an attempt begins, and the number of the task's outputs before that. */
interface Checkpoint {
  from: Position | undefined;
  firstIndex: number;
}

/** The last checkpoint before the output with this index. By default, the one from which the task goes on. */
export function checkpointBefore({ outputs, redoRange }: Task, index = outputs.length): Checkpoint {
  let firstIndex = index;
  while (firstIndex > 0 && !outputs[firstIndex - 1]!.cut?.isCheckpoint) firstIndex--;
  return { from: outputs[firstIndex - 1]?.cut!.position ?? redoRange?.from, firstIndex };
}

/** The outputs between the checkpoints on either side of one. They share calls, so they are replayed together. */
export function replayGroup(task: Task, index: number): Partition[] {
  const { outputs } = task;
  let last = index;
  while (last < outputs.length - 1 && !outputs[last]!.cut?.isCheckpoint) last++;
  return outputs.slice(checkpointBefore(task, index).firstIndex, last + 1);
}

/** The rows into a step that the task's outputs account for. Journal version 1 does not say, so it might be all. */
export function reachOf({ outputs, redoRange }: Task, step: number): number {
  const last = outputs.at(-1);
  if (!last) return redoRange?.from[step] ?? 0;
  return last.cut?.position[step] ?? Infinity;
}

/** The task's input from one position up to another. */
export function inputsBetween({ inputs, redoRange }: Task, from?: Position, to?: Position): Slice[] {
  if (!from && !to) return inputs;
  let at = redoRange?.from[0] ?? 0;
  return inputs.flatMap((slice) => {
    const offset = slice.from - at;
    at += slice.to - slice.from;
    const start = Math.max(slice.from, (from?.[0] ?? 0) + offset);
    const end = Math.min(slice.to, (to?.[0] ?? Infinity) + offset);
    return start < end ? { ...slice, from: start, to: end } : [];
  });
}

/** What an open task has yet to read. */
export function remainingInputs(task: Task): Slice[] {
  return task.outputs.length === 0 ? task.inputs : inputsBetween(task, checkpointBefore(task).from);
}

/** All that is known of what the task's custom source gave. */
export function historyOf({ outputs, redoRange }: Task): string[] {
  return [...(redoRange?.history ?? []), ...outputs.flatMap(({ cut }) => cut?.history ?? [])];
}

/** A task's rows so far, with those of its `attempt` if it has one. A task with a `redoRange` counts only the difference. */
export function countsOf(
  { steps }: PhysicalStage,
  task: Task,
  attempt?: { from?: Position; usage?: Usage },
): StepCounts[] {
  const { from } = attempt ?? checkpointBefore(task);
  const before = (link: number) => (from?.[link] ?? 0) - (task.redoRange?.to[link] ?? 0);
  const counts = steps.map((_, at): StepCounts => {
    const { rowsIn = 0, rowsOut = 0, retries = 0 } = attempt?.usage?.steps[at] ?? {};
    return [before(at) + rowsIn, before(at + 1) + rowsOut, retries];
  });
  // Its outputs are known sooner than its usage.
  const published = task.redoRange ? -Infinity : task.outputs.reduce((rows, { ref }) => rows + ref.rows, 0);
  const last = counts.at(-1)!;
  last[1] = Math.max(last[1], published);
  return counts;
}
