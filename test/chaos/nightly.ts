import assert from "node:assert/strict";
import { existsSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { between, pick, type Random, seeded } from "../simulator/clock.ts";
import { readJsonl, writeFiles } from "../support/jobs.ts";
import { type Chaos, chaosRun, type Outcome } from "./chaos.ts";
import type { Pipeline } from "./pipeline.ts";

const SINKS = ["parts", "reversed"];
/** About as many changes to files as a commit to both sinks makes. */
const COMMIT_STEPS = 24;
const KILLER = new URL("../fixtures/kill-driver.mjs", import.meta.url).href;
const module = "nightly.mjs";
const incremental = { format: "jsonl", mode: "incremental", onDelete: "remove" } as const;

const stages: Pipeline["stages"] = [
  { name: "files", read: { format: "jsonl", path: "in" } },
  { name: "expand", flatMap: { module, export: "expand" } },
  { name: "parts", write: { ...incremental, path: "parts", partitionBy: ["shard"] } },
  {
    name: "reverse",
    inputs: ["expand"],
    mapBatches: { module, export: "Reverse", batchSize: 32 },
    resources: { gpu: 1 },
  },
  { name: "reversed", write: { ...incremental, path: "reversed", sourceColumn: "input" } },
];

interface Row {
  input: string;
  version: number;
  part: number;
}

type Inputs = Map<string, { version: number; parts: number }>;

interface Nights extends Omit<Chaos, "pipeline" | "dir"> {
  dir: string;
  nights: number;
  /** Each night adds up to so many inputs, and changes and deletes some. */
  inputs: number;
}

/**
 * Runs an incremental job of two sinks night after night. `most` is for each night, whose first commit is also killed
 * at some step. The next start then resumes, or has lost its journal, or has --fresh. All the while a reader follows
 * each `_SUCCESS`, and must find the rows of the night before or of this one.
 */
export async function nightlyChaos({
  nights,
  inputs: size,
  ...chaos
}: Nights): Promise<Outcome & { reads: number }> {
  const { dir, seed } = chaos;
  const random = seeded(seed);
  const inputs: Inputs = new Map();
  const total = { rows: 0, faults: [] as Outcome["faults"], reruns: [], reads: 0 };
  for (let night = 0; night < nights; night++) {
    const before = expectedRows(inputs);
    changeInputs(dir, inputs, night, size, random);
    const expected = expectedRows(inputs);
    const wrong: string[] = [];
    const look = () => {
      for (const sink of SINKS) {
        const rows = followSuccess(join(dir, sink));
        if (rows !== undefined) total.reads++;
        if (rows !== undefined && rows !== before && rows !== expected) wrong.push(`${sink}:\n${rows}`);
      }
    };
    const reader = setInterval(look, 50);
    const pipeline = pipelineOf(dir, expected, seeded(100 * seed + night), look);
    const { rows, faults } = await chaosRun({ ...chaos, pipeline, seed: seed + night }).finally(() =>
      clearInterval(reader),
    );
    assert.equal(wrong[0], undefined, `On night ${night}, a reader found rows that no commit should show`);
    total.rows += rows;
    total.faults.push(...faults);
  }
  return total;
}

function pipelineOf(dir: string, expected: string, random: Random, look: () => void): Pipeline {
  let isCommitKilled = false;
  let starts = 0;
  const killAfter = String(between(random, 0, COMMIT_STEPS));
  return {
    name: "nightly",
    module,
    stages,
    mayDiverge: false,
    isRepeatable: true,
    beforeStart(lastFault) {
      look();
      isCommitKilled ||= lastFault === "commit";
      const recovery =
        starts++ === 0 ? "resume" : pick(random, ["resume", "resume", "--fresh", "lost journal"]);
      if (recovery === "lost journal")
        rmSync(join(dir, ".headrace/test/journal"), { recursive: true, force: true });
      const killer = {
        NODE_OPTIONS: `--import=${KILLER}`,
        KILL_FROM: "/_commit$",
        KILL_AFTER: killAfter,
      };
      // A run whose journal is lost holds its sinks for one lease.
      return {
        args: recovery === "--fresh" ? [recovery] : [],
        env: { HEADRACE_LEASE_SECONDS: "8", ...(!isCommitKilled && killer) },
      };
    },
    check() {
      for (const sink of SINKS) {
        assert.equal(followSuccess(join(dir, sink)), expected, `The rows that ${sink}/_SUCCESS lists`);
        assert.equal(textOf(readJsonl<Row>(dir, sink)), expected, `The rows in the folder ${sink}`);
        assert.equal(readdirSync(join(dir, sink)).filter((name) => name.startsWith("_")).length, 2);
      }
      return SINKS.length * expected.split("\n").length;
    },
  };
}

function changeInputs(dir: string, inputs: Inputs, night: number, size: number, random: Random): void {
  const added = Array.from({ length: size }, (_, at) => `${night}-${at}.jsonl`);
  for (const input of [...inputs.keys(), ...added]) {
    const draw = inputs.has(input) ? random() : 0;
    if (draw < 0.2) {
      // One in ten gives no rows.
      inputs.set(input, { version: night, parts: between(random, 0, 9) });
      writeFiles(dir, { [`in/${input}`]: `${JSON.stringify({ input, ...inputs.get(input) })}\n` });
    } else if (draw < 0.35) {
      inputs.delete(input);
      rmSync(join(dir, "in", input));
    }
  }
}

function expectedRows(inputs: Inputs): string {
  return textOf(
    [...inputs].flatMap(([input, { version, parts }]) =>
      Array.from({ length: parts }, (_, part) => ({ input, version, part })),
    ),
  );
}

function textOf(rows: Row[]): string {
  return rows
    .map(({ input, version, part }) => `${input} ${version} ${part}`)
    .sort()
    .join("\n");
}

/** A file that is gone has been replaced, so `_SUCCESS` must have changed, and is read again. */
function followSuccess(folder: string): string | undefined {
  const url = join(folder, "_SUCCESS");
  if (!existsSync(url)) return undefined;
  const list = readFileSync(url, "utf8");
  try {
    const { files } = JSON.parse(list) as { files: { path: string }[] };
    const lines = files.flatMap(({ path }) =>
      readFileSync(join(folder, path), "utf8").split("\n").filter(Boolean),
    );
    return textOf(lines.map((line) => JSON.parse(line) as Row));
  } catch (error) {
    return readFileSync(url, "utf8") === list ? String(error) : followSuccess(folder);
  }
}
