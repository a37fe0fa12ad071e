// Settings that change while a job runs. A test holds a row and raises `concurrency` along with its edit: when a later
// row is called, the worker has the edit.
import { existsSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { discardRun } from "../../runtime/driver/commit/discard.ts";
import { deferred } from "../../runtime/support/async.ts";
import { isAlive, readJsonl, waitFor, writeFiles } from "../support/jobs.ts";
import { startLiveJob } from "../support/live-job.ts";
import { serve } from "../support/models/builtins.ts";

const SUCCEEDED = { kind: "succeeded" };
const ids = (count: number, splits = 1) => ({ name: "ids", read: { format: "range", count, splits } });
const save = { name: "save", write: { format: "jsonl", path: "out" } };
const upTo = (count: number, without: number[] = []) =>
  [...Array(count).keys()].filter((id) => !without.includes(id));
const skip = (deadLetter?: string, maxRows = 10) => ({ action: "skip", maxRows, deadLetter });

function gated(args: object, settings: object, module = "stages.mjs") {
  return { name: "work", map: { module, export: "Gated", with: args }, ...settings };
}

test.each(["stages.mjs", "stages.py"])(
  "a running task of %s takes up concurrency, retries and onError, and keeps its model",
  async (module) => {
    const args = { gates: [2, 3, 4, 5], flaky: [10], bad: [11] };
    const job = await startLiveJob({ stages: (settings) => [ids(30), gated(args, settings, module), save] });
    await job.reaches(2);
    await job.apply({ concurrency: 4, retries: 1, onError: skip("letters") });
    await job.reaches(5);
    for (const id of args.gates) job.release(id);
    expect(await job.outcome).toEqual(SUCCEEDED);
    expect([job.ids(), job.letters("letters")]).toEqual([upTo(30, [11]), [11]]);
    expect(job.numbersIn("calls").sort((a, b) => a - b)).toEqual([...upTo(30), 10, 11].sort((a, b) => a - b));
    expect(job.numbersIn("setups")).toHaveLength(1);
    const together = readJsonl<{ together: number }>(job.dir, "out").map((row) => row.together);
    expect(Math.max(...together)).toBe(4);
  },
);

test.each([
  { call: "an async call", module: "stages.mjs", name: "waits" },
  { call: "a call that blocks its thread", module: "stages.mjs", name: "blocks" },
  { call: "a Python call", module: "stages.py", name: "blocks" },
])("a new timeoutSeconds ends $call that is already hanging", async ({ module, name }) => {
  const map = { module, export: name };
  const job = await startLiveJob({
    stages: (settings) => [ids(6), { name: "work", map, ...settings }, save],
  });
  await job.reaches(3);
  await job.apply({ timeoutSeconds: 1, onError: skip("letters") });
  expect(await job.outcome).toEqual(SUCCEEDED);
  expect([job.ids(), job.letters("letters")]).toEqual([upTo(6, [3]), [3]]);
  expect(job.logged.join("\n")).toContain('no progress within the new timeoutSeconds of stage "work"');
});

test("instances follow min and max, though the edited stages would be fused otherwise", async () => {
  const all = upTo(12);
  const job = await startLiveJob({
    stages: (settings) => [ids(12, 12), gated({ gates: all }, settings), save],
  });
  await waitFor(() => job.numbersIn("calls").length === 3);
  await job.apply({ instances: { max: 1 } });
  for (const id of all.slice(0, 6)) job.release(id);
  await waitFor(() => job.numbersIn("setups").filter(isAlive).length === 1);
  expect(job.stage("work").name).toBe("ids+work+save");
  await job.apply({ instances: { min: 2, max: 2 } });
  await waitFor(() => job.numbersIn("setups").length === 4);
  expect(job.stage("work").instances).toBe(2);
  for (const id of all) job.release(id);
  expect(await job.outcome).toEqual(SUCCEEDED);
  expect([job.ids(), job.numbersIn("calls").length]).toEqual([all, 12]);
});

test("a server that waits for its consumers takes up a shorter timeoutSeconds", async () => {
  const job = await startLiveJob({
    stages: (settings) => [ids(10), { name: "feed", serve: {}, ...settings }],
  });
  await waitFor(() => job.stage("feed").steps[0]!.rowsIn > 0);
  await job.apply({ timeoutSeconds: 1 });
  expect(await job.outcome).toMatchObject({ failure: { message: expect.stringContaining("for 1 s") } });
});

test("a rate limit is shared out anew by new instances, and the next driver accepts that", async () => {
  const held = deferred();
  let requests = 0;
  const origin = await serve((request, response) => {
    requests++;
    void Promise.all([json(request), held.promise]).then(() =>
      response.end(JSON.stringify({ choices: [{ message: { content: "yes" }, finish_reason: "stop" }] })),
    );
  });
  const args = { url: `${origin}/v1`, model: "any", requestsPerMinute: 60_000 };
  const stages = (settings: object) => [
    ids(8, 4),
    { name: "prompt", map: { module: "stages.mjs", export: "prompt" } },
    { name: "work", map: { use: "llm.chat", with: args }, ...settings },
    { name: "keep", cache: { path: "cache" } },
    { name: "last", map: { module: "stages.mjs", export: "Closed" }, resources: { gpu: 1 } },
    save,
  ];
  const settings = { instances: { min: 2, max: 2 } };
  const first = await startLiveJob({ stages });
  await waitFor(() => requests > 0);
  await first.apply(settings);
  expect(first.stage("work").instances).toBe(1);
  held.resolve();
  await waitFor(() => first.stage("work").done);
  await first.interrupt();

  writeFiles(first.dir, { open: "" });
  const second = await startLiveJob({ stages, settings, dir: first.dir });
  expect(await second.outcome).toEqual(SUCCEEDED);
  expect([second.ids(), requests]).toEqual([upTo(8), 8]);
});

describe("onError", () => {
  const skipped = (job: Awaited<ReturnType<typeof startLiveJob>>) =>
    job.stage("work").steps.find(({ name }) => name === "work")!.skippedRows;

  test("letters follow a deadLetter that is set, moved and removed, and the rows without one are counted", async () => {
    const args = { gates: [5, 20, 50], bad: [1, 10, 35, 75] };
    const stages = (settings: object) => [ids(80), gated(args, settings), save];
    const job = await startLiveJob({ stages, settings: { onError: skip() } });
    await job.reaches(5);
    await expect(job.apply({ onError: skip("out/letters") })).rejects.toThrow("a folder of its own");
    await job.apply({ concurrency: 2, onError: skip("first") });
    await job.reaches(6);
    job.release(5);
    await job.reaches(20);
    await job.apply({ concurrency: 3, onError: skip("second") });
    await job.reaches(28);
    job.release(20);
    await job.reaches(50);
    await job.apply({ concurrency: 4, onError: skip() });
    await job.reaches(62);
    job.release(50);
    expect(await job.outcome).toEqual(SUCCEEDED);
    expect([job.ids(), job.letters("first"), job.letters("second")]).toEqual([
      upTo(80, args.bad),
      [],
      [10, 35],
    ]);
    expect(job.logged).toContain("The dead letters lack 2 rows skipped while deadLetter was not set.");
  });

  test("a lower maxRows fails the job, and its letters are removed from their new folder with the run", async () => {
    const stages = (settings: object) => [ids(10), gated({ gates: [5], bad: [1, 2] }, settings), save];
    const job = await startLiveJob({ stages, settings: { onError: skip("first") } });
    await waitFor(() => skipped(job) === 2);
    await job.apply({ onError: skip("second", 1) });
    expect(await job.outcome).toMatchObject({ failure: { reason: "TooManyBadRows" } });
    expect(job.letters("second")).toEqual([1, 2]);

    job.release(5);
    const again = await startLiveJob({
      stages,
      settings: { onError: skip("first") },
      dir: job.dir,
      fresh: true,
    });
    expect(await again.outcome).toEqual(SUCCEEDED);
    expect([job.letters("first"), job.letters("second")]).toEqual([[1, 2], []]);
  });

  test("a discarded run leaves no temporary file in a folder that it was given while it ran", async () => {
    const job = await startLiveJob({ stages: (settings) => [ids(2), gated({ gates: [0] }, settings), save] });
    await job.apply({ onError: skip("letters") });
    await job.interrupt();
    writeFiles(job.dir, { "letters/.headrace-tmp-12-abc-0": "" });
    await discardRun(join(job.dir, ".headrace/test"));
    expect(readdirSync(join(job.dir, "letters"))).toEqual([]);
  });

  test.each([
    { change: "off", before: { onError: skip() }, after: {} },
    { change: "on", before: {}, after: { onError: skip() } },
  ])(
    "turned $change above a cache, the next driver resumes and replays the same rows",
    async ({ change, before, after }) => {
      const bad = change === "off" ? [1] : [7];
      const stages = (settings: object) => [
        ids(10),
        gated({ gates: [5], bad }, settings),
        { name: "keep", cache: { path: "cache" } },
        { name: "last", map: { module: "stages.mjs", export: "Closed" }, resources: { gpu: 1 } },
        save,
      ];
      const first = await startLiveJob({ stages, settings: before });
      await first.reaches(5);
      await first.apply({ ...after, concurrency: 2 });
      await first.reaches(6);
      first.release(5);
      await waitFor(() => first.stage("work").done);
      await first.interrupt();

      rmSync(join(first.dir, ".headrace/test/partitions"), { recursive: true });
      writeFiles(first.dir, { open: "" });
      const second = await startLiveJob({ stages, settings: { ...after, concurrency: 2 }, dir: first.dir });
      expect(await second.outcome).toEqual(SUCCEEDED);
      expect([second.ids(), second.driver.snapshot().generation]).toEqual([upTo(10, bad), 2]);
      expect(second.stage("work").tasks.replayed).toBeGreaterThan(0);
    },
  );

  test("turned off, the next bad row fails the job", async () => {
    const stages = (settings: object) => [ids(10), gated({ gates: [5], bad: [1, 7] }, settings), save];
    const job = await startLiveJob({ stages, settings: { onError: skip() } });
    await job.reaches(5);
    await job.apply({ concurrency: 2 });
    await job.reaches(6);
    job.release(5);
    expect(await job.outcome).toMatchObject({ failure: { message: expect.stringContaining("row 7") } });
    expect(existsSync(join(job.dir, "out/_SUCCESS"))).toBe(false);
  });
});
