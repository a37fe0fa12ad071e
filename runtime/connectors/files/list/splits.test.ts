import * as fc from "fast-check";
import { afterAll, describe, expect, onTestFinished, test, vi } from "vitest";
import { folderWith, readAll, readStep, removeFolders } from "../../../../test/support/data/formats.ts";
import type { ReadStep } from "../../../protocol/plan.ts";
import type { Split } from "../../../protocol/work.ts";
import { folderStorage } from "../../../storage/local/store.ts";
import type { ObjectInfo } from "../../../storage/storage.ts";
import { MiB } from "../../../support/units.ts";
import { sourceOf } from "../../read.ts";
import type { ByteRange } from "../format.ts";
import { splitFiles, splitFilesInto, weightOf } from "./sizing.ts";

afterAll(removeFolders);

function fakeFile(at: number): ObjectInfo {
  return { url: `/listed/${at}.txt`, size: 100, version: `v${at}` };
}

/** A source whose folder lists these files until the test ends. */
function listing(files: ObjectInfo[], splits?: number): ReadStep {
  const list = vi.spyOn(folderStorage, "list").mockImplementation(async function* () {
    for (let at = 0; at < files.length; at += 1000) yield files.slice(at, at + 1000);
  });
  onTestFinished(() => list.mockRestore());
  return readStep({ format: "text", path: "/listed/", splits });
}

async function batchesOf(step: ReadStep, known: Split[]): Promise<Split[][]> {
  const batches: Split[][] = [];
  for await (const batch of sourceOf(step.read).list(step, {
    codeDir: "/",
    slots: 2,
    partitionSize: 128 * MiB,
    known,
  }))
    batches.push(batch);
  return batches;
}

async function changedInputs(step: ReadStep, known: Split[], complete: boolean): Promise<string[]> {
  return (await sourceOf(step.read).changes!(step, known, complete)).differences;
}

function urls(splits: Split[]): string[] {
  return splits.flatMap(({ files }) => files.map(({ url }) => url));
}

describe("paths", () => {
  const NAMES = [
    "a.jpg",
    "B.JPG",
    "c (1)+50%.jpg",
    "d.png",
    "sub/東京 é.Jpg",
    "sub/deep/f.jpg",
    "x[1]/g.jpg",
  ];
  const HIDDEN = ["_SUCCESS", ".DS_Store", "._a.jpg", "_tmp/h.jpg", "sub/.cache/i.jpg", "sub_$folder$"];
  const root = folderWith(Object.fromEntries([...NAMES, ...HIDDEN].map((name) => [name, name])));

  test.each<[string | string[], string[]]>([
    ["", NAMES],
    ["a.jpg", ["a.jpg"]],
    ["*.jpg", NAMES.slice(0, 3)],
    ["**/*.jpg", NAMES.filter((name) => name !== "d.png")],
    ["*.{png,gif}", ["d.png"]],
    ["c (1)+*", [NAMES[2]!]],
    ["[ad].*", ["a.jpg", "d.png"]],
    ["sub/", NAMES.slice(4, 6)],
    ["su*", NAMES.slice(4, 6)],
    ["x[1]", ["x[1]/g.jpg"]],
    ["x[1]/*.jpg", ["x[1]/g.jpg"]],
    ["_tmp", ["_tmp/h.jpg"]],
    [["a.jpg", "*.jpg", "d.png"], NAMES.slice(0, 4)],
  ])("%j", async (path, names) => {
    const { rows } = await readAll({ format: "binary", path: [path].flat().map((one) => `${root}/${one}`) });
    expect(rows.map((row) => `${String(row.path)} ${String(row.bytes)}`).sort()).toEqual(
      names.map((name) => `${root}/${name} ${name}`).sort(),
    );
  });

  test("no match shows the pattern and what is there", async () => {
    await expect(readAll({ format: "files", path: `${root}/*.gif` })).rejects.toThrow(
      `no file matches ${root}/*.gif. There are other files`,
    );
    await expect(readAll({ format: "csv", path: root })).rejects.toThrow(
      "A folder gives its .csv, .tsv files",
    );
    await expect(readAll({ format: "csv", path: `${root}/gone` })).rejects.toThrow("Nothing is there");
  });

  test("files loads nothing", async () => {
    expect(await readAll({ format: "files", path: `${root}/a.jpg` })).toMatchObject({
      rows: [{ path: `${root}/a.jpg`, size: 5 }],
      bytes: 0,
    });
  });
});

describe("Hive folders", () => {
  const path = folderWith({
    "year=2025/month=01/a.jsonl": '{"a":1}',
    "year=__HIVE_DEFAULT_PARTITION__/month=a%2Fb 5%/a.jsonl": '{"a":2}',
  });

  test("become typed columns", async () => {
    const { rows, types } = await readAll({ format: "jsonl", path });
    expect(rows).toEqual([
      { a: 1, year: 2025, month: "01" },
      { a: 2, year: null, month: "a/b 5%" },
    ]);
    expect(types).toEqual({ a: "int64", year: "int64", month: "string" });
  });

  test("can be chosen, declared or turned off", async () => {
    const first = async (options: object, schema = {}) =>
      (await readAll({ format: "jsonl", path, ...options }, { schema })).rows[0];
    expect(await first({ columns: ["year"] })).toEqual({ year: 2025 });
    expect(await first({}, { year: "string" })).toMatchObject({ year: "2025" });
    expect(await first({ hivePartitions: false, pathColumn: "file" })).toEqual({
      a: 1,
      file: `${path}/year=2025/month=01/a.jsonl`,
    });
  });
});

describe("splits", () => {
  test.each([0, 1, 7, 70_000])("range gives ids up to %i", async (count) => {
    for (const splits of [undefined, 1, 3]) {
      const { rows, types } = await readAll({ format: "range", count, splits });
      expect([rows.length, rows.every(({ id }, at) => id === at), types]).toEqual([
        count,
        true,
        { id: "int64" },
      ]);
    }
  });

  test("cover every byte once, within the size limit", async () => {
    const sizes = fc.array(fc.oneof(fc.nat(1000), fc.nat(2 ** 30)), { minLength: 1, maxLength: 20 });
    const property = fc.property(sizes, fc.integer({ min: 1, max: 64 }), (all, slots) => {
      const files = all.map((size, at) => ({ url: `/${at}`, size, version: "" }));
      const planned = splitFiles(files, 0, weightOf(files), {
        slots,
        maxBytes: 128 * MiB,
        canCut: () => true,
      });
      for (const splits of [planned, splitFilesInto(files, slots, () => true)]) {
        const reached = new Map<string, number>();
        for (const { files, part } of splits) {
          for (const { url, size } of files) {
            const { start = 0, end = size } = (part as { range?: ByteRange } | undefined)?.range ?? {};
            expect(start).toBe(reached.get(url) ?? 0);
            if (splits === planned) expect(end - start).toBeLessThanOrEqual(128 * MiB);
            reached.set(url, end);
          }
        }
        expect([...reached.values()]).toEqual(all);
      }
    });
    await fc.assert(property, { seed: 1, numRuns: 60 });
  });

  test("fill every slot and shrink towards the end", () => {
    const files = Array.from({ length: 2000 }, (_, at) => ({ url: `/${at}`, size: 100_000, version: "" }));
    const splits = splitFiles(files, 0, weightOf(files), {
      slots: 8,
      maxBytes: 128 * MiB,
      canCut: () => false,
    });
    expect(splits.length).toBeGreaterThan(24);
    expect(Math.max(...splits.slice(-8).map((split) => split.files.length))).toBeLessThan(10);
  });

  test.each([undefined, 12])(
    "come in batches, and a resumed listing gives only the rest (read.splits: %s)",
    async (splits) => {
      const step = listing(
        Array.from({ length: 12_000 }, (_, at) => fakeFile(at)),
        splits,
      );
      const [known, ...later] = await batchesOf(step, []);
      expect(urls(known!).length).toBeLessThanOrEqual(splits ? 5000 : 1000);
      const rest = (await batchesOf(step, known!)).flat();
      const all = urls([...known!, ...rest]);
      expect([all.length, new Set(all).size]).toEqual([12_000, 12_000]);
      if (splits) expect([rest, known!.length + rest.length]).toEqual([later.flat(), splits]);
    },
  );

  test.each([undefined, 1])("come with the listing's warnings (read.splits: %s)", async (splits) => {
    const path = folderWith({ "a.jsonl": "{}", "b.jpg": "" });
    const onWarnings = vi.fn();
    const options = { codeDir: "/", slots: 1, partitionSize: MiB, known: [], onWarnings };
    const step = readStep({ format: "jsonl", path, splits });
    await Array.fromAsync(sourceOf(step.read).list(step, options));
    expect(onWarnings.mock.calls).toMatchObject([[[{ count: 1, examples: [`${path}/b.jpg`] }]]]);
  });

  test("of one file are never in two batches", async () => {
    const step = listing(
      Array.from({ length: 4000 }, (_, at) => fakeFile(at)),
      12_000,
    );
    const batches = await batchesOf(step, []);
    expect(batches.map((batch) => [batch.length, new Set(urls(batch)).size])).toEqual([
      [5001, 1667],
      [5001, 1667],
      [1998, 666],
    ]);
  });

  test("that name more files than a message holds are refused", async () => {
    const files = Array.from({ length: 64 }, (_, at) => ({ ...fakeFile(at), version: "v".repeat(MiB) }));
    await expect(batchesOf(listing(files, 1), [])).rejects.toThrow(/with 1 split, .* Raise read.splits/);
  });
});

test("a file in many splits is gone once, and differences past 20 are counted", async () => {
  const files = Array.from({ length: 30 }, (_, at) => fakeFile(at));
  const known = (await batchesOf(listing(files, 90), [])).flat();
  expect(await changedInputs(listing(files.toReversed()), known, true)).toEqual([]);
  expect(await changedInputs(listing(files.slice(25)), known, true)).toEqual([
    ...files.slice(0, 20).map(({ url }) => `${url} is gone`),
    "and 5 more",
  ]);
});
