import type { LogEntry, LogSink } from "../../support/log.ts";
import { oneLine, type Output, type Paint, painterFor, printable } from "./text.ts";

/** Fields that tell a pod's log apart, but would only be noise beside one job in a terminal. */
const CONTEXT_FIELDS = new Set([
  "job",
  "run",
  "stage",
  "task",
  "attempt",
  "instance",
  "executor",
  "pool",
  "component",
  "stream",
  "pid",
  "time",
]);

/** The entry as people read it, ending in a newline; empty for a debug entry that nobody asked for. */
export function logLine({ level, message, fields }: LogEntry, paint: Paint): string {
  const debugging = process.env.HEADRACE_LOG === "debug";
  if (level === "debug" && !debugging) return "";
  const stage = fields.stage === undefined ? "" : `${paint("cyan", `[${oneLine(String(fields.stage))}]`)} `;
  const labels = { debug: "", info: "", warn: paint("yellow", "warning: "), error: paint("red", "error: ") };
  const details = Object.entries(fields)
    .filter(([name, value]) => value !== undefined && (debugging || !CONTEXT_FIELDS.has(name)))
    .map(([name, value]) => paint("dim", oneLine(` ${name}=${value}`)));
  // Every line carries the stage, so that a user's newline cannot start a line that looks like ours.
  const text = printable(message)
    .trimEnd()
    .replaceAll("\n", () => `\n${stage}  `);
  return `${stage}${labels[level]}${text}${details.join("")}\n`;
}

export function plainSink(output: Output): LogSink {
  const paint = painterFor(output);
  return (entry) => void output.write(logLine(entry, paint));
}
