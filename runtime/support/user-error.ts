import { dirname, relative } from "node:path";
import { fileURLToPath } from "node:url";
import { inspect } from "node:util";
import { JobError } from "./errors.ts";

const ENGINE_DIR = `${dirname(dirname(fileURLToPath(import.meta.url)))}/`;
const FRAME = /^\s+at (?:.*? \()?(?:async )?((?:file:\/\/)?\/.+?):(\d+):\d+\)?$/;

/** What a user's code threw, with the line of their own that it came from: `TypeError: no (at a.ts:3)`. */
export function describeThrown(thrown: unknown, codeDir: string): string {
  if (typeof thrown === "string") return thrown;
  if (!(thrown instanceof Error)) return inspect(thrown, { depth: 2, breakLength: Infinity });
  const plain = thrown instanceof JobError || thrown.name === "Error";
  const text = plain ? thrown.message : `${thrown.name}: ${thrown.message}`;
  // `fetch` and many clients keep the real reason in `cause`.
  const cause =
    thrown.cause instanceof Error && !text.includes(thrown.cause.message) ? thrown.cause : undefined;
  const line = usersLine(thrown.stack ?? "", codeDir);
  return `${text}${cause ? `: ${cause.message}` : ""}${line ? ` (at ${line})` : ""}`;
}

/** The innermost frame that is neither the engine's nor a library's. */
function usersLine(stack: string, codeDir: string): string | undefined {
  for (const frame of stack.split("\n")) {
    const [, file, line] = FRAME.exec(frame) ?? [];
    if (!file) continue;
    const path = file.startsWith("file:") ? fileURLToPath(file) : file;
    const name = relative(codeDir, path);
    if (path.startsWith(ENGINE_DIR) || name.includes("node_modules/")) continue;
    return `${name.startsWith("../") ? path : name}:${line}`;
  }
  return undefined;
}
