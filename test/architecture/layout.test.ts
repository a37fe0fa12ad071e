import { join } from "node:path";
import { expect, test } from "vitest";
import * as rules from "./rules.ts";
import { readSources } from "./sources.ts";

const ROOT = join(import.meta.dirname, "../..");
const sources = readSources(ROOT, ["runtime", "operator", "python", "test", "bench", "scripts"]);

test("the repository's imports are found", () => {
  const index = sources.find(({ path }) => path === "runtime/scheduler/index.ts");
  expect(index?.imports).toContainEqual(expect.stringMatching(/^runtime\/scheduler\//));
});

test.each([
  ["imports point down the layers", rules.upwardImports],
  ["the entries of a folder import each other in no cycle", rules.cycles],
  ["the scheduler is used only through its index.ts", rules.importsPastSchedulerIndex],
  ["the scheduler imports none of Node's modules", rules.schedulerNodeImports],
  ["the scheduler's core names no kind of edge", rules.exchangeWordsInCore],
  ["a folder has at most 14 entries", rules.crowdedFolders],
])("%s", (_name, rule) => {
  const violations = rule(sources);
  expect(violations.length, `\n${violations.join("\n")}\n`).toBe(0);
});
