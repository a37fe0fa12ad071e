import type { WorkerReport } from "../protocol/worker-channel.ts";
import type { Redact } from "../support/redact.ts";

/** Changes, in place, the free text of a report: all that can reach a log or the status. */
export function redactReport(report: WorkerReport, redact: Redact): void {
  const inMessage = (holder?: { message: string }) => holder && (holder.message = redact(holder.message));
  if (report.kind === "log") inMessage(report.entry);
  else if (report.kind === "notice") inMessage(report);
  else if (report.kind === "warnings")
    for (const one of report.warnings) one.examples &&= one.examples.map(redact);
  else if (report.kind === "closed") inMessage(report.failure);
  else if (report.kind === "failed" && report.failure.type === "error") inMessage(report.failure.failure);
  else if (report.kind === "failed" && report.failure.type === "crash") {
    for (const holder of [report.failure, report.failure.call])
      if (holder) holder.cause = redact(holder.cause);
  } else if (report.kind === "dying") report.cause = redact(report.cause);
}
