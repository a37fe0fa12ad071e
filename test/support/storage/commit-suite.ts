import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { type ClaimFile, claimUrl, FileClaim } from "../../../runtime/connectors/files/commit/claim.ts";
import type { FileSinkSpec } from "../../../runtime/connectors/files/layout/paths.ts";
import { readSuccess } from "../../../runtime/connectors/files/layout/success.ts";
import type { WritingRun } from "../../../runtime/connectors/sink.ts";
import { checkSinks, commitSinks, sinkOf } from "../../../runtime/connectors/write.ts";
import type { Plan } from "../../../runtime/protocol/plan.ts";
import type { CommittedFile } from "../../../runtime/protocol/work.ts";
import { storageFor } from "../../../runtime/storage/registry.ts";
import { deferred } from "../../../runtime/support/async.ts";
import { namesIn, stage, writeStep } from "../data/formats.ts";
import { crashAt, eachStep, watchChanges, withFault } from "./steps.ts";

// What must hold when several runs commit to one sink, on any store.

type Mode = FileSinkSpec["mode"];

/** A run with two staged files for each of its sinks: `RUN1` and `RUN2` are their content, and their names if `named`. */
async function runOf(run: string, mode: Mode, paths: string[], { named = false, leaseSeconds = 20 } = {}) {
  const writer: WritingRun = { job: `job-${run}`, run, owner: run, leaseSeconds };
  const sinks: { write: FileSinkSpec; files: CommittedFile[] }[] = [];
  for (const path of paths) {
    const step = writeStep({ format: "binary", path, mode, extension: "txt" });
    const rows = [1, 2].map((id) => ({ bytes: run + id, ...(named && { path: `in/${run}${id}` }) }));
    await (await FileClaim.open(step.write as FileSinkSpec, writer)).stop();
    sinks.push({ write: step.write as FileSinkSpec, files: await stage(step, [rows], 0, run) });
  }
  async function commit({ isLast = true } = {}): Promise<void> {
    const claims: FileClaim[] = [];
    try {
      for (const { write } of sinks) claims.push(await FileClaim.open(write, writer));
      const commits = sinks.map(({ write, files }) => ({ ...writer, write, files, schema: undefined }));
      await commitSinks(claims.map((claim, at) => ({ ...commits[at]!, claim })));
      if (isLast) for (const claim of claims) await claim.release();
    } finally {
      for (const claim of claims) await claim.stop();
    }
  }
  async function giveUp(cause: "replaced" | "deleted" = "replaced"): Promise<void> {
    for (const { write } of sinks) await sinkOf(write).abort(write, writer, cause);
  }
  return { commit, giveUp };
}

const textOf = async (url: string) => new TextDecoder().decode(await storageFor(url).read(url));
const hiddenIn = async (path: string) => (await namesIn(path)).filter((name) => name.startsWith("_"));

/** What the sink's files hold, once it is certain that `_SUCCESS` lists just those. */
async function contentOf(path: string): Promise<string> {
  const shown = (await namesIn(path)).filter((name) => !name.startsWith("_"));
  expect(((await readSuccess(path))?.files ?? []).map((file) => file.path).sort()).toEqual(shown);
  return (await Promise.all(shown.map((name) => textOf(`${path}/${name}`)))).sort().join(" ");
}

export function commitSuite(newSink: () => string): void {
  beforeEach(() => watchChanges(newSink()));
  afterEach(() => vi.restoreAllMocks());

  async function filledSink(): Promise<string> {
    const path = newSink();
    await (await runOf("old", "append", [path])).commit();
    return path;
  }

  async function leaveClaim(path: string, fields: Partial<ClaimFile>): Promise<void> {
    const claim = { version: 1, job: "job-a", run: "a", mode: "overwrite", owner: "a", host: "elsewhere" };
    const url = claimUrl({ path } as FileSinkSpec, "a");
    const text = JSON.stringify({ ...claim, state: "running", leaseSeconds: 0.3, ...fields });
    await storageFor(url).write(url, Buffer.from(text));
  }

  const open = (path: string, run: string, mode: Mode, leaseSeconds = 4) =>
    FileClaim.open(
      { format: "jsonl", path, mode },
      { job: `job-${run}`, run, owner: run, leaseSeconds },
      "starting",
    );

  test("appends at once are all listed, whatever the order of their sinks", async () => {
    const paths = [newSink(), newSink()];
    const names = ["a", "b", "c", "d", "e"];
    const runs = await Promise.all(
      names.map((name, at) => runOf(name, "append", at % 2 ? paths : paths.toReversed())),
    );
    await Promise.all(runs.map((run) => run.commit()));
    for (const path of paths) {
      expect(await contentOf(path)).toBe("a1 a2 b1 b2 c1 c2 d1 d2 e1 e2");
      expect(await hiddenIn(path)).toEqual(["_SUCCESS"]);
    }
  });

  test.each([false, true])(
    "an append follows one that crashed at any step, which then resumes (named: %s)",
    (named) =>
      eachStep(async (step) => {
        const path = await filledSink();
        const first = await runOf("a", "append", [path], { named, leaseSeconds: 0.1 });
        const crashed = await crashAt(step, first.commit);
        await (await runOf("b", "append", [path], { named })).commit();
        expect(await contentOf(path)).toMatch(/^(a1 a2 )?b1 b2 old1 old2$/);
        await first.commit();
        expect(await contentOf(path)).toBe("a1 a2 b1 b2 old1 old2");
        expect(await hiddenIn(path)).toEqual(["_SUCCESS"]);
        return crashed;
      }),
  );

  test.each<[Mode, RegExp]>([
    ["append", /^a1 a2 b1 b2 old1 old2$/],
    ["overwrite", /^(a1 a2 )?b1 b2$/],
  ])(
    "an append that freezes at any step, and wakes after another job's %s, undoes none of it",
    (mode, expected) =>
      eachStep(async (step) => {
        const path = await filledSink();
        const first = await runOf("a", "append", [path], { leaseSeconds: 0.1 });
        const [frozen, thawed] = [deferred<boolean>(), deferred()];
        const freeze = () => (frozen.resolve(true), thawed.promise);
        const committing = withFault(step, freeze, first.commit);
        const froze = await Promise.race([frozen.promise, committing.then(() => false)]);
        await (await runOf("b", mode, [path])).commit();
        thawed.resolve();
        // An overwrite may have replaced its files before it had seen them listed.
        const failure = await committing.catch((error: Error) => error.message);
        expect(failure ?? "").toMatch(mode === "append" ? /^$/ : /^$|--fresh/);
        expect(await contentOf(path)).toMatch(expected);
        return froze;
      }),
  );

  test("an overwrite follows one that crashed at any step", () =>
    eachStep(async (step) => {
      const path = await filledSink();
      const first = await runOf("a", "overwrite", [path], { leaseSeconds: 0.1 });
      const crashed = await crashAt(step, first.commit);
      const hadCommitted = (await readSuccess(path))?.run === "a";
      await (await runOf("b", "overwrite", [path])).commit();
      expect(await contentOf(path)).toBe("b1 b2");
      const outcome = await first.commit().then(
        () => "resumed",
        (error: { reason: string }) => error.reason,
      );
      expect([outcome, await contentOf(path)]).toEqual(
        hadCommitted ? ["StagedFileLost", "b1 b2"] : ["resumed", "a1 a2"],
      );
      return crashed;
    }));

  test("an append is refused while an overwrite is half done", async () => {
    const path = await filledSink();
    const first = await runOf("a", "overwrite", [path], { leaseSeconds: 0.1 });
    expect(await crashAt(3, first.commit)).toBe(true);
    const plan = { stages: [{ steps: [writeStep({ format: "binary", path, mode: "append" })] }] } as Plan;
    const message = /Job "job-a" \(run a\) has not finished replacing/;
    await expect(checkSinks(plan, { run: "b" })).rejects.toThrow(message);
    const second = await runOf("b", "append", [path]);
    await expect(second.commit()).rejects.toThrow(message);
    await first.commit();
    await second.commit();
    expect(await contentOf(path)).toBe("a1 a2 b1 b2");
  });

  test("a run that crashed at any step of its commits is rolled back from every sink", () =>
    eachStep(async (step) => {
      const [filled, empty] = [await filledSink(), newSink()];
      const before = await textOf(`${filled}/_SUCCESS`);
      const run = await runOf("a", "append", [filled, empty], { named: true });
      const crashed = await crashAt(step, () => run.commit({ isLast: false }));
      await run.giveUp("deleted");
      expect([await contentOf(filled), await textOf(`${filled}/_SUCCESS`)]).toEqual(["old1 old2", before]);
      expect([await hiddenIn(filled), await namesIn(empty)]).toEqual([["_SUCCESS"], []]);
      return crashed;
    }));

  test("a rollback that crashed at any step can be repeated, and spares a later append", () =>
    eachStep(async (step) => {
      const path = await filledSink();
      const first = await runOf("a", "append", [path], { leaseSeconds: 0.1 });
      await first.commit({ isLast: false });
      await (await runOf("b", "append", [path])).commit();
      const crashed = await crashAt(step, first.giveUp);
      const names = await namesIn(path);
      for (const file of (await readSuccess(path))!.files) expect(names).toContain(file.path);
      await first.giveUp();
      expect([await contentOf(path), await hiddenIn(path)]).toEqual(["b1 b2 old1 old2", ["_SUCCESS"]]);
      return crashed;
    }));

  test.each<[Mode, "replaced" | "deleted", string]>([
    ["errorIfExists", "replaced", ""],
    ["errorIfExists", "deleted", "a1 a2"],
    ["overwrite", "replaced", "a1 a2"],
  ])("a complete commit in mode %s whose run is %s leaves %j", async (mode, cause, expected) => {
    const path = newSink();
    const run = await runOf("a", mode, [path]);
    await run.commit({ isLast: false });
    await run.giveUp(cause);
    expect(await contentOf(path)).toBe(expected);
  });

  test("a released append is never rolled back", async () => {
    const path = newSink();
    const run = await runOf("a", "append", [path]);
    await run.commit();
    await run.giveUp();
    expect(await contentOf(path)).toBe("a1 a2");
  });

  test("a live job turns others away, unless both append", async () => {
    const modes: Mode[] = ["errorIfExists", "overwrite", "append"];
    const pairs = modes.flatMap((first) => modes.map((second) => [first, second] as const));
    const outcomes = pairs.map(async ([firstMode, secondMode]) => {
      const path = newSink();
      const first = await open(path, "z", firstMode);
      await first.admit();
      const second = await open(path, "b", secondMode);
      const outcome = await second.admit().then(
        () => `${firstMode} ${secondMode}`,
        (error: Error) => error.message,
      );
      await Promise.all([first.release(), second.release()]);
      return outcome;
    });
    const admitted = (await Promise.all(outcomes)).filter(
      (text) => !text.includes('written by job "job-z" (run z'),
    );
    expect(admitted).toEqual(["append append"]);
  });

  test("of jobs that start together, one is admitted", async () => {
    const path = newSink();
    const claims = await Promise.all(["a", "b", "c"].map((run) => open(path, run, "overwrite")));
    const outcomes = claims.map((claim) =>
      claim.admit().then(
        () => true,
        () => claim.release().then(() => false),
      ),
    );
    expect(await Promise.all(outcomes)).toEqual([true, false, false]);
    await claims[0]!.release();
  });

  test("a job that died on a machine whose clock is ahead holds the sink for one lease", async () => {
    const path = newSink();
    await leaveClaim(path, { renewedAt: Date.now() + 86_400_000 });
    const second = await open(path, "b", "errorIfExists");
    expect(await second.admit()).toMatchObject([{ run: "a", isOver: true }]);
    await second.release();
  });

  test.each([
    [6, true],
    [8, false],
  ])("the staged files of a job that stopped %i days ago are kept: %s", async (days, isKept) => {
    const path = newSink();
    await runOf("a", "overwrite", [path]);
    await leaveClaim(path, { renewedAt: Date.now() - days * 86_400_000 });
    await (await runOf("b", "overwrite", [path])).commit();
    expect(await hiddenIn(path)).toHaveLength(isKept ? 4 : 1);
  });
}
