import { gzipSync } from "node:zlib";
import * as fc from "fast-check";
import { afterAll, describe, expect, test } from "vitest";
import { folderWith, readAll, removeFolders } from "../../../../test/support/data/formats.ts";
import { countedWarnings } from "../../../../test/support/models/builtins.ts";
import type { ReadSpec } from "../../../spec/schema/io.ts";
import { parseExact, parseVerbatim, stringify } from "../../files/text/json.ts";
import { ElementCutter } from "./elements.ts";

afterAll(removeFolders);

function read(content: string | Uint8Array, options: ReadSpec = {}, schema: Record<string, string> = {}) {
  return readAll({ format: "jsonl", path: folderWith({ "a.json": content }), ...options }, { schema });
}

const ROWS = [
  { id: 1, text: 'é "]}\\' },
  { id: 2, text: "東京\u2028" },
];
const LINES = ROWS.map((row) => `${JSON.stringify(row)}\n`).join("");
const PRETTY = JSON.stringify(ROWS, null, 2);

test.each<[string, string | Uint8Array, ReadSpec]>([
  ["lines", LINES, {}],
  ["no last newline", LINES.trimEnd(), {}],
  ["CRLF and blank lines", `\r\n${LINES.replaceAll("\n", "\r\n \r\n")}`, {}],
  ["a mark on each line", LINES.replaceAll('{"', '\uFEFF{"'), {}],
  ["UTF-16", Buffer.from(`\uFEFF${LINES}`, "utf16le"), {}],
  ["gzip of several members", Buffer.concat([gzipSync(LINES.slice(0, 9)), gzipSync(LINES.slice(9))]), {}],
  ["an array", JSON.stringify(ROWS), { format: "json" }],
  [
    "an indented array in UTF-16",
    Buffer.from(`\uFEFF${PRETTY.replaceAll("\n", "\r\n")}`, "utf16le"),
    { format: "json" },
  ],
  ["a trailing comma", PRETTY.replace(/\n]$/, ",\n]"), { format: "json" }],
  ["lines named .json", LINES, { format: "json" }],
  [
    "indented objects, as jq prints",
    ROWS.map((row) => JSON.stringify(row, null, 2)).join("\n"),
    { format: "json" },
  ],
  [
    "a wrapped array",
    `{"n":"data","other":[{"x":1}],"data":${PRETTY},"next":{"data":[{}]}}`,
    { format: "json", rowsKey: "data" },
  ],
])("%s gives the clean rows", async (_, content, options) => {
  for (const splits of [1, 9]) {
    const { rows, bad, types } = await read(content, { ...options, splits });
    expect({ rows, bad, types }).toEqual({ rows: ROWS, bad: [], types: { id: "int64", text: "string" } });
  }
});

describe("values", () => {
  test.each<[string[], string, unknown[]]>([
    [["1", "null"], "int64", [1, null]],
    [["1", "2.5"], "float64", [1, 2.5]],
    [["1", "2.0"], "float64", [1, 2]],
    [["9007199254740993", "-9223372036854775808"], "int64", [9007199254740993n, -(2n ** 63n)]],
    [["18446744073709551615"], "uint64", [2n ** 64n - 1n]],
    [["123456789012345678901234567890"], "string", ["123456789012345678901234567890"]],
    [["1e300", "NaN", "-Infinity"], "float64", [1e300, NaN, -Infinity]],
    [['"007"', '"9007199254740993"', '"NaN"'], "string", ["007", "9007199254740993", "NaN"]],
    [["[]", "[1,9007199254740993]"], "list<int64>", [[], [1, 9007199254740993n]]],
    [["[0.0, 1.0]"], "list<float64>", [[0, 1]]],
    [['{"a":1}', '{"b c":[true]}'], 'struct<a:int64,"b c":list<bool>>', [{ a: 1 }, { "b c": [true] }]],
  ])("%j is %s", async (texts, type, values) => {
    const { rows, types } = await read(texts.map((text) => `{"v":${text}}\n`).join(""), { splits: 1 });
    expect([types.v, rows.map(({ v }) => v)]).toEqual([type, values]);
  });

  test("a key first seen in the last file is kept", async () => {
    const path = folderWith({ "a.jsonl": '{"a":1}\n', "b.jsonl": "", "c.jsonl": '{"a":2,"late":"x"}\n' });
    expect((await readAll({ format: "jsonl", path })).types).toEqual({ a: "int64", late: "string" });
  });

  test("a column of mixed kinds is refused, and kept as spelt once it is declared text", async () => {
    const content = '{"v":1.50}\n{"v":"x"}\n{"v":{"n":9007199254740993}}\n';
    await expect(read(content)).rejects.toThrow(/"v".*schema/);
    const { rows } = await read(content, {}, { v: "string" });
    expect(rows.map(({ v }) => v)).toEqual(["1.50", "x", '{"n":9007199254740993}']);
  });

  test("columns drops the others before their types can clash", async () => {
    const { rows } = await read('{"a":1,"b":1}\n{"b":"x","c":2}\n', { columns: ["c", "a"] });
    expect(rows).toEqual([
      { c: null, a: 1 },
      { c: 2, a: null },
    ]);
  });
});

describe("bad input", () => {
  test("each bad line has its number, for every number of splits", async () => {
    const deep = `{"deep":${"[".repeat(5000)}${"]".repeat(5000)}}`;
    const content = Buffer.from(
      `{"a":1}\n{"a":\n\n[1]\n{"a":"\xff"}\n${deep}\n{1:2}\n{"a":2}\n{"a":3`,
      "latin1",
    );
    for (const splits of [1, 2, 50]) {
      const { rows, bad, lines, types } = await read(content, { splits });
      expect({ rows, lines, types }).toEqual({
        rows: [{ a: 1 }, { a: 2 }],
        lines: [1, 8],
        types: { a: "int64" },
      });
      expect(
        bad.map(({ row, error }) => `${row} ${/JSON object|valid JSON|UTF-8|48 levels/.exec(error)?.[0]}`),
      ).toEqual(["2 valid JSON", "4 JSON object", "5 UTF-8", "6 48 levels", "7 valid JSON", "9 valid JSON"]);
    }
  });

  test.each<[string, string | Uint8Array, ReadSpec, number, string]>([
    ["an array read as lines", PRETTY, { splits: 5 }, 0, "Set read.format to json"],
    ["a compressed array read as lines", gzipSync(PRETTY), {}, 0, "Set read.format to json"],
    ["an array cut short", PRETTY.slice(0, -10), { format: "json" }, 1, "ends before"],
    ["an element that is no object", '[{"a":1},2,{"a":3}]', { format: "json" }, 2, "not a number"],
    ["a wrong key", '{"rows":[]}', { format: "json", rowsKey: "data" }, 0, "read.rowsKey"],
    ["an error page", "<html>", { format: "json" }, 0, 'found "<"'],
    ["gzip cut short", gzipSync(LINES).subarray(0, 20), {}, 0, "cut short"],
  ])("%s is one bad row", async (_, content, options, good, error) => {
    const { rows, bad } = await read(content, options);
    expect([rows.length, bad]).toMatchObject([good, [{ error: expect.stringContaining(error) }]]);
  });

  test("an object used as a dictionary is refused with the way out", async () => {
    const wide = JSON.stringify({
      v: Object.fromEntries(Array.from({ length: 20_001 }, (_, at) => [`k${at}`, 1])),
    });
    await expect(read(wide)).rejects.toThrow(/"v" has over 20,000 different keys/);
    expect((await read(wide, {}, { v: "string" })).rows).toHaveLength(1);
  });
});

describe("properties", () => {
  const value = fc.jsonValue({ stringUnit: fc.constantFrom("a", "é", '"', "\\", "]", "}", ",", "1", "NaN") });

  test("the exact parsers agree with JSON.parse", async () => {
    const property = fc.property(value, fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n), (json, big) => {
      const text = JSON.stringify(json);
      expect(stringify(parseVerbatim(text))).toBe(text);
      if (!/\d{16}/.test(text)) expect(parseExact(text)).toEqual(JSON.parse(text));
      expect(String((parseExact(`[${text}, ${big}]`) as unknown[])[1])).toBe(String(big));
    });
    await fc.assert(property, { seed: 1, numRuns: 500 });
  });

  test("an array is cut into its elements wherever its chunks end", async () => {
    const property = fc.property(
      fc.array(value),
      fc.integer({ min: 1, max: 9 }),
      fc.boolean(),
      (all, step, wrap) => {
        const bytes = Buffer.from(JSON.stringify(wrap ? { before: all, rows: all } : all, null, step % 3));
        const cutter = new ElementCutter(wrap ? "rows" : undefined);
        const found: unknown[] = [];
        for (let at = 0; at < bytes.length; at += step) {
          for (const element of cutter.push(bytes.subarray(at, at + step)))
            found.push(JSON.parse(element.toString()));
        }
        cutter.end();
        expect(JSON.stringify(found)).toBe(JSON.stringify(all));
      },
    );
    await fc.assert(property, { seed: 2, numRuns: 300 });
  });
});

test("half of a surrogate pair is read as U+FFFD, and counted", async () => {
  const spelt = ["cut \\ud83d", "\\uDE00", "\\ud83d\\ude00", "\\\\ud83d", "\\\\ud83d\\ude00"];
  const path = folderWith({ "a.jsonl": spelt.map((text) => `{"text":"${text}"}\n`).join("") });
  countedWarnings();
  const { rows } = await readAll({ format: "jsonl", path });
  expect(rows.map(({ text }) => text)).toEqual(["cut \uFFFD", "\uFFFD", "😀", "\\ud83d", "\\ud83d\uFFFD"]);
  expect(countedWarnings()).toEqual([expect.stringMatching(/^3 rows with half of a surrogate pair/)]);
});
