import { expect, test } from "vitest";
import * as rules from "./rules.ts";
import { parseSource, type Source } from "./sources.ts";

function repository(files: Record<string, string>): Source[] {
  return Object.entries(files).map(([path, text]) => parseSource(path, text));
}

test("every form of import is found, and none in a comment or a string", () => {
  const text = `
    import { a } from "./static.ts";
    import type { B } from "../type.ts";
    import "node:fs";
    export { c } from "./named.ts";
    export type * from "./all.ts";
    export type D = import("./inline.ts").D;
    export const load = (name: string) => [import("./dynamic.ts"), import(name)];
    // import "./comment.ts";
    const program = 'import "./string.ts"';`;
  expect(parseSource("x/y/file.ts", text).imports).toEqual([
    "x/y/static.ts",
    "x/type.ts",
    "node:fs",
    "x/y/named.ts",
    "x/y/all.ts",
    "x/y/inline.ts",
    "x/y/dynamic.ts",
  ]);
});

test("an import may point down or within a layer, and only a test's may point up", () => {
  const sources = repository({
    "runtime/cli/a.ts": 'import "../../operator/a.ts";',
    "runtime/builtins/a.ts": 'import "../connectors/a.ts";',
    "runtime/plan/a.ts": 'import "../support/a.ts"; import type { A } from "../driver/a.ts";',
    "runtime/plan/a.test.ts": 'import "../driver/a.ts";',
    "runtime/extras/a.ts": 'import "../support/a.ts";',
    "operator/a.ts": 'import "../runtime/cli/b.ts";',
  });
  expect(rules.upwardImports(sources)).toEqual([
    "extras is in no layer: give it a place in LAYERS.",
    "runtime/plan/a.ts imports runtime/driver/a.ts, but plan is in a layer below driver.",
    "operator/a.ts imports runtime/cli/b.ts, but operator is in a layer below cli.",
  ]);
});

test("a cycle through a subfolder is reported once, though no file is in a cycle", () => {
  const files = {
    "runtime/x/a.ts": 'import "./b.ts"; import "./sub/c.ts";',
    "runtime/x/b.ts": 'import "./sub/c.ts";',
    "runtime/x/sub/c.ts": "",
  };
  expect(rules.cycles(repository(files))).toEqual([]);
  expect(rules.cycles(repository({ ...files, "runtime/x/sub/d.ts": 'import "../b.ts";' }))).toEqual([
    "The entries of runtime/x form a cycle: " +
      "runtime/x/b.ts imports runtime/x/sub/c.ts; runtime/x/sub/d.ts imports runtime/x/b.ts.",
  ]);
});

test("a cycle of three files is found", () => {
  const sources = repository({
    "operator/a.ts": 'import "./b.ts";',
    "operator/b.ts": 'import "./c.ts";',
    "operator/c.ts": 'import type { A } from "./a.ts";',
  });
  expect(rules.cycles(sources)).toEqual([expect.stringContaining("operator/c.ts imports operator/a.ts")]);
});

test("only the scheduler's own files may import its inner ones", () => {
  const sources = repository({
    "runtime/scheduler/index.ts": 'export * from "./step.ts";',
    "runtime/scheduler/step.test.ts": 'import "./step.ts";',
    "runtime/driver/a.ts": 'import "../scheduler/index.ts"; import "../scheduler/step.ts";',
  });
  expect(rules.importsPastSchedulerIndex(sources)).toEqual([
    "runtime/driver/a.ts imports runtime/scheduler/step.ts, but the scheduler's only public file is index.ts.",
  ]);
});

test("Node's modules are refused in the scheduler, but not in its tests or elsewhere", () => {
  const text = 'import "node:fs";';
  const sources = repository({
    "runtime/scheduler/a.ts": text,
    "runtime/scheduler/tests/a.ts": text,
    "runtime/driver/a.ts": text,
  });
  expect(rules.schedulerNodeImports(sources)).toEqual([
    expect.stringContaining("runtime/scheduler/a.ts imports node:fs"),
  ]);
});

test("a kind of edge is found in names and comments, but not inside another word", () => {
  const sources = repository({
    "runtime/scheduler/a.ts": "let reserve, observed;\nlet isServing;\n// Caches\nlet MAX_REWRITES;",
    "runtime/scheduler/exchange/a.ts": "let serve;",
  });
  expect(rules.exchangeWordsInCore(sources)).toEqual([
    expect.stringContaining('a.ts:2 says "Serving"'),
    expect.stringContaining('a.ts:3 says "Caches"'),
    expect.stringContaining('a.ts:4 says "REWRITES"'),
  ]);
});

test("a subfolder counts as one entry, and tests as none", () => {
  const names = Array.from({ length: 13 }, (_, at) => `${at}.ts`);
  const full = [...names, "sub/a.ts", "sub/b.ts", "a.test.ts", "tests/harness.ts"];
  const folder = (paths: string[]) => paths.map((path) => parseSource(`runtime/x/${path}`, ""));
  expect(rules.crowdedFolders(folder(full))).toEqual([]);
  expect(rules.crowdedFolders(folder([...full, "n.ts"]))).toEqual([
    "runtime/x has 15 entries besides tests, but the most is 14.",
  ]);
});
