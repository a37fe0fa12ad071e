import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { beforeEach, expect, test } from "vitest";
import { PYTHON } from "../support/jobs.ts";
import { restore } from "./support/recording.ts";
import { callsOf, leftovers, start, succeeded } from "./support/results.ts";

type Sinks = Record<string, { schemas: string[]; rows: string[] }>;

function readTyped(dir: string): Sinks {
  const args = [join(import.meta.dirname, "support/read_typed.py"), join(dir, "sinks")];
  return JSON.parse(execFileSync(PYTHON, args, { encoding: "utf8" })) as Sinks;
}

/** What the release wrote in a run that nothing interrupted. */
let released: Sinks;
beforeEach(() => {
  released ??= readTyped(restore("typed-finished"));
  expect(Object.values(released).map(({ rows }) => new Set(rows).size)).toEqual([60, 60, 60]);
});

test.each(["kept", "lost"])(
  "a run resumes to the release's types with its partitions %s",
  async (partitions) => {
    const dir = restore("typed", (path) => partitions === "lost" && path.includes("/partitions/"));
    const { status } = await succeeded(start(dir, "typed"));
    expect(status.lineage!.epoch).toBe(2);
    expect(readTyped(dir)).toEqual(released);
    for (const tag of ["make", "replace"])
      expect(Math.min(...callsOf(dir, tag)), tag).toBeGreaterThanOrEqual(40);
    expect(leftovers(dir)).toEqual([]);
  },
);

test("an unchanged job appends rows of the release's types", async () => {
  const dir = restore("typed-finished");
  await succeeded(start(dir, "typed"));
  const sinks = readTyped(dir);
  for (const [name, { schemas, rows }] of Object.entries(released))
    expect(sinks[name], name).toEqual({ schemas, rows: rows.flatMap((row) => [row, row]) });
});
