import { consumerIds, type Plan, type Pool } from "../../protocol/plan.ts";
import { count, formatBytes, GiB, MiB } from "../../support/units.ts";
import { capOf, estimateFootprint, type ExecutorFootprint } from "./footprint.ts";

/** The lines of `headrace explain` on memory. */
export function describeFootprint(plan: Plan, pools: Pool[]): string[] {
  const { driverBytes, executors, bytes } = estimateFootprint(plan, pools);
  const rows = [[about(driverBytes), "the driver"], ...executors.flatMap(rowsOf)];
  const width = Math.max(...rows.map(([size]) => size!.length));
  return [
    `Memory: about ${about(bytes)} in processes, if rows are bulky and every stage is at its widest`,
    ...rows.map(([size, what]) => `     ${size!.padStart(width)}  ${what}`),
    ...executors.flatMap(warningOf),
    ...storedLines(plan),
    "Not counted: models and whatever else your code holds, a large batch or shuffle, and very large rows or Parquet pages.",
    "Where a stage's resources.memory is more than the estimate for its worker, that is counted instead.",
  ];
}

function about(bytes: number): string {
  return formatBytes(bytes < GiB ? Math.ceil(bytes / (10 * MiB)) * 10 * MiB : bytes);
}

function rowsOf({ pool, ownBytes, partitionBytes, stages, idle, bytes }: ExecutorFootprint): string[][] {
  const parts: [bytes: number, what: string][] = [
    [ownBytes, "its own process"],
    [partitionBytes, "the partitions that it holds"],
    ...stages.map(({ stage, count: workers, bytes, hasPython }): [number, string] => [
      workers * bytes,
      `${stage.name}: ${count(workers, "worker")} of ${about(bytes)}${hasPython ? ", with Python" : ""}`,
    ]),
    [idle.count * idle.bytes, count(idle.count, "idle worker")],
  ];
  return [
    [about(bytes), `${pool.max > 1 ? "each" : "the"} executor of the pool ${pool.name}, made up of`],
    ...parts.filter(([size]) => size > 0).map(([size, what]) => [about(size), `  ${what}`]),
  ];
}

function warningOf({ pool, bytes }: ExecutorFootprint): string[] {
  if (pool.slots.memory === 0 || bytes <= pool.slots.memory) return [];
  return [
    `An executor of the pool ${pool.name} has only ${formatBytes(pool.slots.memory)}. If rows are bulky, give it more ` +
      "memory or fewer slots, or lower scheduling.partitionSize.",
  ];
}

function storedLines(plan: Plan): string[] {
  const cap = capOf(plan);
  if (cap === 0) return [];
  const size = cap === Infinity ? "any amount" : `up to ${formatBytes(cap)}`;
  const which = plan.transport === "direct" ? "Partitions that no executor has capacity for" : "Partitions";
  const isUncapped = plan.stages.some(
    ({ id, deterministic }) => !deterministic && consumerIds(plan, id).length > 0,
  );
  return [
    `${which} take ${size} in storage, which for a folder is the page cache.`,
    ...(isUncapped ? ["Those of a stage that is not deterministic come on top."] : []),
  ];
}
