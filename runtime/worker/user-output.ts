import { format } from "node:util";
import { truncate } from "../support/errors.ts";
import type { LogEntry, LogFields, LogLevel } from "../support/log.ts";

export const MAX_LOG_CHARS = 16_384;

const CONSOLE_LEVELS = { debug: "info", info: "info", log: "info", warn: "warn", error: "error" } as const;

export function logEntry(level: LogLevel, parts: unknown[], fields: LogFields): LogEntry {
  return { level, message: truncate(format(...parts), MAX_LOG_CHARS), fields };
}

/**
 * Turns each use of `console` into one log entry with the stage that made it. What is written straight to
 * standard output goes through the executor, which knows only the physical stage.
 */
export function captureConsole(fields: () => LogFields, write: (entry: LogEntry) => void): void {
  for (const [method, level] of Object.entries(CONSOLE_LEVELS)) {
    Object.assign(console, { [method]: (...parts: unknown[]) => write(logEntry(level, parts, fields())) });
  }
}
