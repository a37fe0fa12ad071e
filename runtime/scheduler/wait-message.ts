import { count, formatBytes } from "../support/units.ts";
import type { WaitReason } from "./events.ts";
import { homePool } from "./members.ts";
import { isSource, type Stage, type State } from "./state.ts";

function needsOf({ spec: { resources } }: Stage): string {
  const { cpu, gpu, memory, custom } = resources;
  const parts = [
    cpu > 0 && count(cpu, "CPU"),
    gpu > 0 && count(gpu, "GPU"),
    memory > 0 && `${formatBytes(memory)} of memory`,
    ...Object.entries(custom).map(([name, amount]) => `${amount} ${name}`),
  ];
  return parts.filter(Boolean).join(" and ") || "a worker";
}

function openProducers({ producers }: Stage): string {
  const open = producers.filter(({ done }) => !done);
  return open.map(({ spec }) => spec.name).join(", ");
}

function noInput(stage: Stage): string {
  if (isSource(stage))
    return stage.book.listed ? "Every split has been started." : "Waiting for the listing.";
  const open = stage.book.closed ? "" : openProducers(stage);
  return open ? `Waiting for rows from ${open}.` : "All its input has been taken.";
}

const noSlot = (_: State, stage: Stage) => `A task needs ${needsOf(stage)}, and no executor has that free.`;

const MESSAGES: Record<WaitReason, (state: State, stage: Stage) => string> = {
  NoInput: (_, stage) => noInput(stage),
  FillingBatch: (_, { queue, spec }) => `It has ${queue.rows} of the ${spec.batchRows} rows of a batch.`,
  BufferFull: ({ buffer }, stage) =>
    `The buffer holds ${formatBytes(buffer.bytes)} of ${formatBytes(buffer.limit)}, ` +
    `${formatBytes(stage.buffered)} of it from this stage.`,
  AdmissionBudget: () => "The stages below could not absorb another task's output yet.",
  NoCpu: noSlot,
  NoGpu: noSlot,
  NoMemory: noSlot,
  NoCustomResource: noSlot,
  NoExecutor: (state, stage) => {
    const pool = homePool(state, stage)?.name;
    return `No executor with ${needsOf(stage)} is connected${pool ? ` from the ${pool} pool` : ""}.`;
  },
  InstancesStarting: (_, { starting }) => `Setting up ${count(starting, "instance")}.`,
  InstancesBusy: (_, { runners, spec }) =>
    runners.size === spec.instances?.max
      ? `It has reached instances.max, ${runners.size}.`
      : `With ${count(runners.size, "instance")}, the rest takes less time than setting up another.`,
  ConsumersBusy: () => "It has rows ready, and waits for its consumers to take them.",
  StageBarrier: (_, stage) => `The staged policy waits for ${openProducers(stage)} to finish.`,
  FixedSlots: () => "The static policy's slots for its next tasks are busy.",
  RebuildingInput: () => "A lost input is being rebuilt from its lineage.",
};

export function describeWait(
  state: State,
  stage: Stage,
): { reason: WaitReason; message: string } | undefined {
  const reason = stage.refused && !stage.done ? "BufferFull" : stage.waiting;
  return reason && { reason, message: MESSAGES[reason](state, stage) };
}
