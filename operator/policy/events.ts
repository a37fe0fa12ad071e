import type { JobStatus } from "../../runtime/spec/schema/status.ts";
import { count } from "../../runtime/support/units.ts";
import type { JobEvent } from "./model.ts";
import { conditionOf } from "./status.ts";

const GOOD_NEWS = new Set(["Starting", "Running", "Suspended", "Succeeded"]);

/** The story of a job is the changes of its status, so each event is told once, by whoever writes the change. */
export function statusEvents(previous: JobStatus | undefined, next: JobStatus): JobEvent[] {
  const events: JobEvent[] = [];
  const suspension = conditionOf(next, "Suspended");
  if (suspension?.status === "False" && conditionOf(previous, "Suspended")?.status === "True") {
    events.push({ type: "Normal", reason: suspension.reason, message: suspension.message });
  }
  if (next.driver && next.driver.starts > (previous?.driver?.starts ?? 0)) {
    events.push({
      type: "Normal",
      reason: "DriverCreated",
      message: `Created driver ${next.driver.starts}.`,
    });
  }
  const progress = conditionOf(next, "Progressing");
  const restarted = (next.driverRestarts ?? 0) > (previous?.driverRestarts ?? 0);
  if (progress && (restarted || progress.reason !== conditionOf(previous, "Progressing")?.reason)) {
    const { reason, message } = conditionOf(next, "Failed") ?? progress;
    if (reason !== "Starting")
      events.push({ type: GOOD_NEWS.has(reason) ? "Normal" : "Warning", reason, message });
  }
  return [...events, ...scalingEvents(previous, next)];
}

/** Told when a pool doubles or halves, so that a large one does not flood the namespace. */
function scalingEvents(previous: JobStatus | undefined, next: JobStatus): JobEvent[] {
  if (next.phase !== "Running") return [];
  return (next.executors ?? []).flatMap(({ name, ready = 0 }) => {
    const before = previous?.executors?.find((pool) => pool.name === name)?.ready ?? 0;
    if (Math.clz32(before) === Math.clz32(ready)) return [];
    const message = `Pool "${name}" has ${count(ready, "ready executor")}.`;
    return [{ type: "Normal", reason: ready > before ? "ScaledUp" : "ScaledDown", message }];
  });
}
