import type { PhysicalStage, Pool, Resources } from "../../protocol/plan.ts";
import { customAmount } from "../../spec/resources.ts";

/** Three shares of 1/3 are one device. */
export const TOLERANCE = 1e-6;
const MAX_SEARCH_STEPS = 20_000;

/** What an executor has left. */
interface Capacity {
  pool: Pool;
  devices: number[];
  memory: number;
  custom: Record<string, number>;
}

/** Whether an executor of the pool, with nothing else on it, can run the stage. */
export function canRun(pool: Pool, { pool: wanted = pool.name, resources }: PhysicalStage): boolean {
  return (
    wanted === pool.name &&
    (["cpu", "gpu", "memory"] as const).every((name) => resources[name] <= pool.slots[name] + TOLERANCE) &&
    Object.entries(resources.custom).every(
      ([name, amount]) => amount <= customAmount(pool.slots, name) + TOLERANCE,
    )
  );
}

/**
 * Whether an idle instance of each stage can be placed at once. A search that is cut short says yes:
 * the scheduler then decides, and a job that could run is never refused.
 */
export function canHoldAll(stages: PhysicalStage[], pools: Pool[]): boolean {
  const ordered = stages.toSorted(
    (a, b) => b.resources.gpu - a.resources.gpu || b.resources.memory - a.resources.memory,
  );
  let steps = 0;

  function place(index: number, executors: Capacity[]): boolean {
    const stage = ordered[index];
    if (!stage || ++steps > MAX_SEARCH_STEPS) return true;
    const unopened = pools.filter(
      (pool) => executors.filter((executor) => executor.pool === pool).length < pool.max,
    );
    const tried = new Set<string>();
    return [...executors, ...unopened.map(capacityOf)].some((executor) => {
      const kind = JSON.stringify({ ...executor, pool: pools.indexOf(executor.pool) });
      if (tried.has(kind) || !canRun(executor.pool, stage)) return false;
      tried.add(kind);
      const others = executors.filter((other) => other !== executor);
      return waysToTake(executor, stage.resources).some((left) => place(index + 1, [...others, left]));
    });
  }

  return place(0, []);
}

/** The fewest devices that a first fit of the largest share first needs. */
export function devicesFor(shares: number[]): number {
  const free: number[] = [];
  let whole = 0;
  for (const share of shares.filter((one) => one > 0).sort((a, b) => b - a)) {
    const device = free.findIndex((left) => share <= left + TOLERANCE);
    if (share >= 1) whole += share;
    else if (device < 0) free.push(1 - share);
    else free[device]! -= share;
  }
  return whole + free.length;
}

function capacityOf(pool: Pool): Capacity {
  const { gpu, memory, custom } = pool.slots;
  return { pool, devices: Array.from({ length: Math.min(gpu, 1024) }, () => 1), memory, custom };
}

function waysToTake(executor: Capacity, needs: Resources): Capacity[] {
  const memory = executor.memory - needs.memory;
  const custom = Object.fromEntries(
    Object.entries(executor.custom).map(([name, left]) => [name, left - customAmount(needs, name)]),
  );
  if ([memory, ...Object.values(custom)].some((left) => left < -TOLERANCE)) return [];
  return waysToShare(executor.devices, needs.gpu).map((devices) => ({
    ...executor,
    devices,
    memory,
    custom,
  }));
}

/** `devices` holds the free part of each, in rising order. A fraction must come from a single one. */
function waysToShare(devices: number[], share: number): number[][] {
  if (share === 0) return [devices];
  if (share >= 1) return devices.at(-share) === 1 ? [devices.slice(0, -share)] : [];
  return devices.flatMap((free, index) =>
    share <= free + TOLERANCE && free !== devices[index - 1]
      ? [devices.with(index, free - share).sort((a, b) => a - b)]
      : [],
  );
}
