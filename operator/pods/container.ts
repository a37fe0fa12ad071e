// How a container's process gets its settings, and how it reports its outcome.
import { writeFileSync } from "node:fs";
import { InvalidJobError } from "../../runtime/support/errors.ts";
import { formatReport, type Report, REPORT_FILE } from "../pod-contract.ts";

/** Reads the JSON settings that the chart or the operator put in an environment variable. */
export function settingsFrom<T>(variable: string): T {
  const text = process.env[variable];
  if (text !== undefined) return JSON.parse(text) as T;
  throw new InvalidJobError(
    "NotInPod",
    `${variable} is not set. This command runs in pods that the chart and the operator start. ` +
      "To run a job, use headrace run or headrace submit.",
  );
}

/** Leaves the outcome where the operator reads it, and exits whatever users' modules have left open. */
export function exitWith(report: Report): never {
  writeFileSync(REPORT_FILE, formatReport(report));
  return process.exit(report.outcome === "Succeeded" ? 0 : 1);
}
