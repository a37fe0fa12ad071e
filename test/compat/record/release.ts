import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { PYTHON } from "../../support/jobs.ts";
import { COMPAT, RELEASE } from "../support/recording.ts";

export const CHECKOUT = resolve(process.argv[2] ?? "");

/** A module of the release. Its types are not today's. */
export function releaseModule(path: string) {
  return import(pathToFileURL(join(CHECKOUT, path)).href);
}

export function startRelease(dir: string, args: string[], env: Record<string, string> = {}) {
  const child = spawn(process.execPath, [join(CHECKOUT, "bin/headrace.js"), ...args], {
    cwd: dir,
    env: { ...process.env, HEADRACE_PYTHON: PYTHON, PYTHONDONTWRITEBYTECODE: "1", ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  let stdout = "";
  child.stdout.setEncoding("utf8").on("data", (text: string) => (stdout += text));
  return { child, done: once(child, "close").then(([code]) => ({ code: code as number | null, stdout })) };
}

export async function runRelease(...call: Parameters<typeof startRelease>): Promise<string> {
  const { code, stdout } = await startRelease(...call).done;
  if (code !== 0) throw new Error(`headrace ${call[1].join(" ")} ended with ${code}.`);
  return stdout;
}

export function save(name: string, value: unknown): void {
  const text = `${JSON.stringify(value, null, 1)}\n`;
  if (text.includes(CHECKOUT)) throw new Error(`${name} holds a path of this machine.`);
  writeFileSync(join(COMPAT, RELEASE, `${name}.json`), text);
}
