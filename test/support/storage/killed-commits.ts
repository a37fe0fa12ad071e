import { readdirSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { discardRun } from "../../../runtime/driver/commit/discard.ts";
import { hasSucceeded, peekJournal } from "../../../runtime/driver/journal/entries.ts";
import { storageFor } from "../../../runtime/storage/registry.ts";
import { namesIn, readAll, writeAll } from "../data/formats.ts";
import { type JobOptions, ROOT, runJob, tempDir } from "../jobs.ts";

// A job that appends to two sinks and keeps a dead letter, to be killed during its commit and then run again.

export const RECOVERIES = ["resume", "--fresh", "clean-up", "lost journal"] as const;
export type Recovery = (typeof RECOVERIES)[number];

/** For a driver that works in folders. */
export function killAt(from: string, after = 0): JobOptions["env"] {
  const preload = join(ROOT, "test/fixtures/kill-driver.mjs");
  return { NODE_OPTIONS: `--import=${preload}`, KILL_FROM: from, KILL_AFTER: String(after) };
}

/** `root` will hold its sinks and its state. */
export async function appendingJob(root: string): Promise<JobOptions> {
  await writeAll({ format: "jsonl", path: `${root}/a` }, [[[{ id: 0 }]]], "old");
  const append = (name: string) =>
    ({
      name,
      inputs: ["rows"],
      write: { format: "jsonl", path: `${root}/${name}`, mode: "append" },
    }) as const;
  const onError = { action: "skip", deadLetter: `${root}/rejected` } as const;
  return {
    dir: tempDir({ "in.jsonl": '{"id":1}\nbroken\n{"id":2}\n' }),
    stages: [
      { name: "rows", read: { format: "jsonl", path: "in.jsonl" }, onError },
      append("a"),
      append("b"),
    ],
    args: ["--cpus", "1", "--state-dir", `${root}/state`],
    env: { HEADRACE_LEASE_SECONDS: "4" },
  };
}

/** Recovers from the kill, and expects each row once and nothing left over. */
export async function expectRecovery(root: string, job: JobOptions, recovery: Recovery): Promise<void> {
  const stateUrl = `${root}/state/test`;
  // After that, anything but the same command is rightly a second run.
  if (hasSucceeded(await peekJournal(stateUrl))) recovery = "resume";
  if (recovery === "clean-up") await discardRun(stateUrl);
  if (recovery === "lost journal") await storageFor(stateUrl).removeFolder(stateUrl);
  const { code, stderr } = await runJob({
    ...job,
    args: [...job.args!, ...(recovery === "--fresh" ? [recovery] : [])],
  });
  expect(code, stderr).toBe(0);
  for (const [sink, ids] of Object.entries({ a: [0, 1, 2], b: [1, 2] })) {
    const path = `${root}/${sink}`;
    const { rows } = await readAll({ format: "jsonl", path });
    expect(
      rows.map(({ id }) => Number(id)).sort((a, b) => a - b),
      `${sink} after ${recovery}`,
    ).toEqual(ids);
    const { run, files } = JSON.parse(
      new TextDecoder().decode(await storageFor(path).read(`${path}/_SUCCESS`)),
    );
    const listed = (files as { path: string }[]).map((file) => file.path);
    expect(await namesIn(path)).toEqual([`_LINEAGE-${run}`, "_SUCCESS", ...listed].sort());
  }
  if (root.startsWith("s3://")) return;
  const names = readdirSync(root, { recursive: true, encoding: "utf8" });
  expect(names.filter((name) => /\.headrace-tmp|_writers|_staging/.test(name))).toEqual([]);
}
