import { describe, expect, test } from "vitest";
import { tempDir, writeFiles } from "../../../test/support/jobs.ts";
import { jobSpecSchema } from "../../spec/schema/job.ts";
import { prepareJob } from "../prepare.ts";
import { scanCode } from "./scan.ts";

function scan(files: Record<string, string>, name?: string, module = Object.keys(files)[0]) {
  return scanCode({ stages: [{ name: "s", map: { module, export: name } }] }, tempDir(files));
}

describe("an export", () => {
  const lib = "export class M {}\nexport default class {}\nexport function f() {}";
  test.each<[string, string, "class" | "function"]>([
    ["M", "export class M {}", "class"],
    ["M", "export class M<T> extends Base<T> {}", "class"],
    ["M", "export const M: Model = class {};", "class"],
    ["M", "class A {}\nexport const M = A;", "class"],
    ["M", "class A {}\nexport {\n  f,\n  A as M,\n};", "class"],
    ["M", "class M {}\nmodule.exports = { M };", "class"],
    ["M", "exports.M = class {};", "class"],
    ["M", 'export { M } from "./lib.ts";', "class"],
    ["M", 'export * from "./lib";', "class"],
    ["N", 'import { M as N } from "./lib.js";\nexport { N };', "class"],
    ["M", 'const quote = /["`]/;\nconst url = "a//b"; export class M {}\nconst t = `x`;', "class"],
    ["default", "export default class {}", "class"],
    ["default", "class A {}\nexport default A;", "class"],
    ["default", "module.exports = class {};", "class"],
    ["default", 'import A from "./lib.ts";\nexport default A;', "class"],
    ["default", 'export { M as default } from "./lib.ts";', "class"],
    ["default", "@sealed class A {}\nexport default A satisfies Stage;", "class"],
    ["default", "export = class {};", "class"],
    ["default", "export default class {}\nconst wrapped = (module) => (module.exports = 1);", "class"],
    ["M", "exports.N = exports.M = void 0;\nclass M {}\nexports.M = M;", "class"],
    ["M", "export const M = N, N = M;", "function"],
    ["M", "export const { a: [M] } = stages;", "function"],
    ["M", "export function M( {", "function"],
    ["M", "export class Model {}\nexport function M() {}", "function"],
    ["M", "// export class M {}\n/* class M */ export const M = () => `class M`;", "function"],
    ["M", "export const classify = 1, M = () => 1;", "function"],
    ["M", "export const { M } = make();", "function"],
    ["M", "export async function* M() {}", "function"],
    ["M", 'export * from "a-package";', "function"],
    ["M", 'export * from "./main.ts";', "function"],
    ["f", 'export * from "./lib.ts";', "function"],
    ["default", "class A {}\nexport default (row) => new A();", "function"],
    ["default", "export default async function () {}", "function"],
    ["default", "module.exports = (row) => row;", "function"],
    ["M", "const a = `${[{}].map(() => `/*`)}`; export function M() {}", "function"],
    ["M", "const a = `${`/*`}`; export class M {}", "class"],
  ])("%s in %j is a %s", (name, text, kind) => {
    const { classes, findings } = scan({ "main.ts": text, "lib.ts": lib }, name);
    expect(findings).toEqual([]);
    expect(classes.has("s")).toBe(kind === "class");
  });

  test.each([
    ["top2", 'names "top2", but m.ts has no export of that name. Did you mean "top1"?'],
    ["helper", 'names "helper", but m.ts has no export of that name. Use one of: top1.'],
    [undefined, 'names m.ts, which has no default export. Set "export" to one of: top1.'],
  ])("%s is reported as missing", (name, message) => {
    const { findings } = scan({ "m.ts": "function helper() {}\nexport function top1() { helper(); }" }, name);
    expect(findings).toMatchObject([{ reason: "ExportNotFound", message }]);
  });
});

describe("the code of a job", () => {
  test("includes local imports, however they are written, and nothing else", () => {
    const main = `import a from "./a.ts"; import "./b"; import zod from "zod";
      export * from "./c.js"; const d = await import("./d/index.ts"); require('./e.json');
      // import "./unused.ts";
      export default 1;`;
    const others = ["a.ts", "b.mjs", "c.ts", "e.json", "unused.ts"].map((name) => [name, ""]);
    const { code } = scan({
      "main.ts": main,
      "d/index.ts": 'import "../main.ts"; import "../a.ts";',
      ...Object.fromEntries(others),
    });
    expect(Object.keys(code)).toEqual(["a.ts", "b.mjs", "c.ts", "d/index.ts", "e.json", "main.ts"]);
  });

  test.each([
    ["m.ts", 'import type { T } from "./lib.ts";'],
    ["m.ts", 'let t: import("./lib.ts").T;'],
    ["m.ts", 'import lib = require("./lib");'],
    ["m.ts", 'export {} from "./lib.ts";'],
    ["m.js", 'const lib = await import("./lib.ts");'],
    ["m.js", 'if (!module.parent) return;\nconst load = () => module.require("./lib.ts");'],
  ])("includes what %s names in %j", (module, text) => {
    expect(Object.keys(scan({ [module]: text, "lib.ts": "" }).code)).toEqual(["lib.ts", module]);
  });

  test("includes Python's local modules and packages", () => {
    const main =
      'import os, util as u\nfrom pkg import (\n  inner,\n)\n"""\nimport unused\n"""\ndef f():\n    import late\n';
    const others = ["util.py", "pkg/__init__.py", "pkg/near.py", "late.py", "unused.py"].map((name) => [
      name,
      "",
    ]);
    const { code } = scan({
      "m.py": main,
      "pkg/inner.py": "from . import near",
      ...Object.fromEntries(others),
    });
    expect(Object.keys(code)).toEqual([
      "late.py",
      "m.py",
      "pkg/__init__.py",
      "pkg/inner.py",
      "pkg/near.py",
      "util.py",
    ]);
  });

  test.each([
    ["m.ts", 'export default "TEXT";\nimport "./lib.ts";', "lib.ts"],
    ["m.py", 'table = "TEXT"\nimport lib', "lib.py"],
  ])("may hold a very long string, in %s", (module, text, lib) => {
    const { code } = scan({ [module]: text.replace("TEXT", "x".repeat(2e7)), [lib]: "" });
    expect(Object.keys(code)).toEqual([lib, module]);
  });

  test("that nests too deeply for the parser counts every file that it names", () => {
    const text = `require("./lib.js");\nconst text = ""${' + "a"'.repeat(50_000)};\nmodule.exports = class {};`;
    const { code, findings } = scan({ "m.js": text, "lib.js": "" });
    expect(Object.keys(code)).toEqual(["lib.js", "m.js"]);
    expect(findings).toEqual([]);
  });

  const spec = jobSpecSchema.parse({
    stages: [
      { name: "r", read: { format: "range", count: 1 } },
      { name: "s", map: { module: "m.ts" } },
      { name: "w", write: { format: "jsonl", path: "out" } },
    ],
  });

  test("is never run, and its hash follows an imported file", async () => {
    const codeDir = tempDir({
      "m.ts": 'import "./lib.ts";\nexport default class {}',
      "lib.ts": "process.exit(1);",
    });
    const before = await prepareJob(spec, { codeDir, bufferLimit: 1 });
    expect(before.plan.stages[0]!.instances).toEqual({ min: 1 });
    writeFiles(codeDir, { "lib.ts": "process.exit(2);" });
    const { code } = await prepareJob(spec, { codeDir, bufferLimit: 1 });
    expect(code["m.ts"]).toBe(before.code["m.ts"]);
    expect(code["lib.ts"]).not.toBe(before.code["lib.ts"]);
  });

  test("must exist", async () => {
    await expect(prepareJob(spec, { codeDir: tempDir(), bufferLimit: 1 })).rejects.toMatchObject({
      reason: "ModuleNotFound",
      message: expect.stringMatching(/^spec.stages\[s\].map.module names "m.ts", but there is no file/),
    });
  });
});
