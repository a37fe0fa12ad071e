import { symlinkSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { folderWith, readStep, removeFolders } from "../../../../test/support/data/formats.ts";
import type { ReadSpec } from "../../../spec/schema/io.ts";
import { formatOf } from "../../registry.ts";
import type { FileFormat } from "../format.ts";
import { listFiles } from "./files.ts";

afterAll(removeFolders);

const DATA = ["a.jsonl", "a.jsonl.bz2", "sub/a.jsonl.zip", "b.jpg", "_DSC1.JPG", "_old/c.jsonl"];
const BOOKKEEPING = ["_SUCCESS", "_LINEAGE-1", ".DS_Store", "._b.jpg", ".git/a.jsonl", "_staging-1/a.jsonl"];
const root = folderWith(Object.fromEntries([...DATA, ...BOOKKEEPING].map((name) => [name, ""])));
for (const name of ["gone.jsonl", "mount", ".lock"]) symlinkSync("/no/such/target", `${root}/${name}`);

test.each<[ReadSpec["format"], string[], string[][]]>([
  ["jsonl", [""], [["gone.jsonl", "mount"], ["_old/c.jsonl"], ["a.jsonl.bz2", "b.jpg", "sub/a.jsonl.zip"]]],
  [
    "binary",
    [""],
    [
      ["gone.jsonl", "mount"],
      ["_DSC1.JPG", "_old/c.jsonl"],
    ],
  ],
  ["binary", ["*.jpg"], [["mount"], ["_DSC1.JPG"]]],
  ["binary", ["*.jpg", "_*.jpg"], [["mount"]]],
  ["jsonl", ["a.jsonl"], []],
  ["jsonl", ["a*.jsonl"], []],
])("%s from %j counts what it passes over, by cause", async (format, paths, expected) => {
  const pages = await Array.fromAsync(
    listFiles(
      (formatOf(format!) as FileFormat).read,
      readStep({ format, path: paths.map((path) => `${root}/${path}`) }),
    ),
  );
  const warnings = pages.flatMap((page) => page.warnings ?? []);
  expect(warnings.map(({ count, examples }) => ({ count, examples }))).toEqual(
    expected.map((names) => ({ count: names.length, examples: names.map((name) => `${root}/${name}`) })),
  );
});
