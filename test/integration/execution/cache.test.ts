import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import type { JobSpecInput } from "../../../runtime/spec/schema/job.ts";
import { readJsonl, runJob, startJob, tempDir, waitFor, writeFiles } from "../../support/jobs.ts";

/** Notes each call, and holds back the last row for as long as there is a file named `gate`. */
const stage = (factor: number) => `import { appendFileSync, existsSync } from "node:fs";
const here = (name) => new URL(name, import.meta.url);
export default async ({ id }) => {
  while (id === 3 && existsSync(here("gate"))) await new Promise((done) => setTimeout(done, 20));
  appendFileSync(here("calls"), id + "\\n");
  return { id: id * ${factor} };
};`;

const FILES = {
  "slow.mjs": stage(10),
  ...Object.fromEntries([0, 1, 2, 3].map((id) => [`in/${id}.jsonl`, `{"id":${id}}\n`])),
};

function stagesWith(...between: JobSpecInput["stages"]): JobSpecInput["stages"] {
  return [
    { name: "ids", read: { format: "jsonl", path: "in", splits: 4 } },
    { name: "slow", map: { module: "slow.mjs" } },
    { name: "keep", cache: { path: "cache" } },
    ...between,
    { name: "save", write: { format: "jsonl", path: "out", mode: "overwrite" } },
  ];
}

/** The ids that a run writes, and the number of times that the cached stage ran for it. */
async function run(dir: string, stages = stagesWith()): Promise<{ ids: number[]; calls: number }> {
  writeFiles(dir, { calls: "" });
  const { code, stderr } = await runJob({ dir, stages });
  expect(code, stderr).toBe(0);
  const ids = readJsonl<{ id: number }>(dir, "out").map(({ id }) => id);
  return {
    ids: ids.sort((a, b) => a - b),
    calls: readFileSync(join(dir, "calls"), "utf8").split("\n").length - 1,
  };
}

test("a cache is filled whole under a limit, read by the next job, and rebuilt when stale or damaged", async () => {
  const dir = tempDir({ ...FILES, "cache/notes.txt": "mine" });
  const folders = () => readdirSync(join(dir, "cache")).filter((name) => name !== "notes.txt");
  const limited = await run(dir, stagesWith({ name: "one", limit: { rows: 1 } }));
  expect([limited.ids.length, limited.calls]).toEqual([1, 4]);
  expect(await run(dir)).toEqual({ ids: [0, 10, 20, 30], calls: 0 });

  writeFiles(dir, { "slow.mjs": stage(100) });
  expect(await run(dir)).toEqual({ ids: [0, 100, 200, 300], calls: 4 });
  writeFiles(dir, { "in/1.jsonl": '{"id":11}\n' });
  expect(await run(dir)).toEqual({ ids: [0, 200, 300, 1100], calls: 4 });

  const folder = join(dir, "cache", folders()[0]!);
  rmSync(
    join(
      folder,
      readdirSync(folder).find((name) => name.endsWith(".arrow"))!,
    ),
  );
  expect(await run(dir)).toEqual({ ids: [0, 200, 300, 1100], calls: 4 });
  expect(folders()).toEqual([expect.stringMatching(/^v2-/)]);
  expect(existsSync(join(dir, "cache/notes.txt"))).toBe(true);
});

test("a job that is interrupted while it fills a cache resumes, and leaves the cache whole", async () => {
  const job = startJob({ stages: stagesWith(), files: { ...FILES, gate: "" } });
  const { dir } = job;
  const listing = () =>
    existsSync(join(dir, "cache"))
      ? readdirSync(join(dir, "cache"), { recursive: true, encoding: "utf8" })
      : [];
  await waitFor(() => listing().some((name) => name.endsWith(".staged")));
  job.kill("SIGINT");
  expect((await job.done).code).toBe(130);
  expect(listing().filter((name) => name.endsWith("_SUCCESS"))).toEqual([]);

  rmSync(join(dir, "gate"));
  const begun = readdirSync(join(dir, "cache"));
  expect((await runJob({ dir })).stderr).toContain("Resuming from the journal");
  expect(readJsonl(dir, "out")).toHaveLength(4);
  expect(readdirSync(join(dir, "cache"))).toEqual(begun);
  expect(await run(dir)).toEqual({ ids: [0, 10, 20, 30], calls: 0 });
});

test("a job that fails below its cache resumes after the cache is complete", async () => {
  const check = `import { existsSync, readdirSync } from "node:fs";
const here = (name) => new URL(name, import.meta.url);
const isFull = () => existsSync(here("cache")) && readdirSync(here("cache")).some((one) => existsSync(here("cache/" + one + "/_SUCCESS")));
export default async (row) => {
  while (!isFull()) await new Promise((done) => setTimeout(done, 20));
  if (existsSync(here("broken"))) throw new Error("not yet");
  return row;
};`;
  const stages = stagesWith({ name: "check", map: { module: "check.mjs" }, instances: { max: 1 } });
  const { code, dir } = await runJob({ stages, files: { ...FILES, "check.mjs": check, broken: "" } });
  expect(code).toBe(1);
  rmSync(join(dir, "broken"));
  expect(await run(dir, stages)).toEqual({ ids: [0, 10, 20, 30], calls: 0 });
});
