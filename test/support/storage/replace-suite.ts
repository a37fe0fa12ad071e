import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { FileClaim } from "../../../runtime/connectors/files/commit/claim.ts";
import type { FileSinkSpec } from "../../../runtime/connectors/files/layout/paths.ts";
import { readSuccess } from "../../../runtime/connectors/files/layout/success.ts";
import type { Commit } from "../../../runtime/connectors/sink.ts";
import { commitSinks, sinkOf } from "../../../runtime/connectors/write.ts";
import { deferred } from "../../../runtime/support/async.ts";
import { namesIn, readAll, stage, writeStep } from "../data/formats.ts";
import { stageIncrement } from "../data/increments.ts";
import { crashAt, eachStep, watchChanges, withFault } from "./steps.ts";

// What must hold for the modes that replace some of a sink's files, on any store.

type Mode = "incremental" | "overwritePartitions";

/** Each text is a row. Its first letter is its input and its partition. */
const OLD = ["a1", "b1"];
const NEW = ["b2", "c2"];
const [BEFORE, AFTER] = ["a1 b1", "a1 b2 c2"];

async function stagePartitions(write: FileSinkSpec, run: string, texts: string[]): Promise<Commit> {
  const files = await stage(writeStep(write), [texts.map((text) => ({ text, key: text[0] }))], 0, run);
  return { write, run, job: "job", files, schema: undefined };
}

function stageInputs(write: FileSinkSpec, run: string, texts: string[]): Promise<Commit> {
  const inputs = texts.map((text) => [`/in/${text[0]}`, [{ text, path: `/in/${text[0]}` }]] as const);
  return stageIncrement(write, run, Object.fromEntries(inputs));
}

/** The tests of two jobs take minutes of requests, and ask nothing of a store that `commitSuite` does not. */
export function replaceSuite(newPath: () => string, mode: Mode, { hasTwoJobs = true } = {}): void {
  const format = "jsonl";
  beforeEach(() => watchChanges(newPath()));
  afterEach(() => vi.restoreAllMocks());

  async function filledSink() {
    const options = mode === "incremental" ? { sourceColumn: "path" } : { partitionBy: ["key"] };
    const write: FileSinkSpec = { format, path: newPath(), mode, ...options };
    async function runOf(run: string, texts: string[]) {
      const writer = { job: "job", run, owner: run, leaseSeconds: 0.1 };
      await (await FileClaim.open(write, writer)).stop();
      const staged = await (mode === "incremental" ? stageInputs : stagePartitions)(write, run, texts);
      async function commit(): Promise<void> {
        const claim = await FileClaim.open(write, writer);
        try {
          await commitSinks([{ ...staged, claim }]);
          await claim.release();
        } finally {
          await claim.stop();
        }
      }
      return { commit, giveUp: () => sinkOf(write).abort(write, writer, "replaced") };
    }
    /** What a reader finds who follows `_SUCCESS`. */
    async function listed(): Promise<string> {
      const paths = (await readSuccess(write.path))!.files.map(({ path }) => `${write.path}/${path}`);
      const { rows } = await readAll({ format, path: paths });
      return rows
        .map(({ text }) => text as string)
        .sort()
        .join(" ");
    }
    /** The same, once it is certain that the sink has nothing else but what the runs in `pending` need. */
    async function settled(pending = "none"): Promise<string> {
      const { run, files } = (await readSuccess(write.path))!;
      const own = [
        ...files.map(({ path }) => path),
        "_SUCCESS",
        ...(mode === "incremental" ? [`_INPUTS-${run}`] : []),
      ];
      const names = (await namesIn(write.path)).filter(
        (name) => !(name.startsWith("_") && name.includes(pending)) || own.includes(name),
      );
      expect(names).toEqual(own.sort());
      return listed();
    }
    await (await runOf("old", OLD)).commit();
    return { runOf, listed, settled };
  }

  test("a crash at any step leaves the old rows or the new, and the commit can be repeated", () =>
    eachStep(async (step) => {
      const { runOf, listed, settled } = await filledSink();
      const run = await runOf("new", NEW);
      const crashed = await crashAt(step, run.commit);
      expect([BEFORE, AFTER]).toContain(await listed());
      await run.commit();
      expect(await settled()).toBe(AFTER);
      return crashed;
    }));

  test("a run that is given up at any step is undone or finished, whichever _SUCCESS says", () =>
    eachStep(async (step) => {
      const { runOf, listed, settled } = await filledSink();
      const run = await runOf("new", NEW);
      const crashed = await crashAt(step, run.commit);
      const found = await listed();
      await run.giveUp();
      await run.giveUp();
      expect(await settled()).toBe(found);
      return crashed;
    }));

  if (!hasTwoJobs) return;

  test("another job clears what a crash at any step has left, and the first then doubles nothing", () =>
    eachStep(async (step) => {
      const { runOf, listed, settled } = await filledSink();
      const first = await runOf("new", NEW);
      const crashed = await crashAt(step, first.commit);
      const hadCommitted = (await listed()) === AFTER;
      await (await runOf("third", ["d3"])).commit();
      expect(await settled("new")).toBe(`${hadCommitted ? AFTER : BEFORE} d3`);
      const isRefused = mode === "incremental" && !hadCommitted;
      const failure = await first.commit().catch((error: { reason: string }) => error.reason);
      expect(failure).toBe(isRefused ? "SinkChanged" : undefined);
      await first.giveUp();
      expect(await settled()).toBe(`${isRefused ? BEFORE : AFTER} d3`);
      return crashed;
    }));

  test("a commit that freezes at any step, and wakes after another job's, undoes none of it", () =>
    eachStep(async (step) => {
      const { runOf, listed } = await filledSink();
      const first = await runOf("new", NEW);
      const [frozen, thawed] = [deferred<boolean>(), deferred()];
      const committing = withFault(step, () => (frozen.resolve(true), thawed.promise), first.commit);
      const froze = await Promise.race([frozen.promise, committing.then(() => false)]);
      await (await runOf("third", ["a3"])).commit();
      thawed.resolve();
      const failure = await committing.catch((error: { reason: string }) => error.reason);
      expect([failure, await listed()]).toEqual(failure ? ["SinkChanged", "a3 b1"] : [undefined, "a3 b2 c2"]);
      return froze;
    }));
}
