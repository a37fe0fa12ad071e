import { afterAll, expect, test, vi } from "vitest";
import { folderWith, removeFolders } from "../../../test/support/data/formats.ts";
import { main } from "./lineage.ts";

afterAll(removeFolders);

const input = (at: number) => ({ url: `/in/${at}`, size: 1, version: "v" });
const SPLITS = [
  { files: [input(0)], part: { range: { start: 0 } } },
  { files: [input(0)], part: { range: { start: 1 } } },
  { files: Array.from({ length: 24 }, (_, at) => input(at + 1)) },
];
const ABOUT = { stages: ["in", "save"], code: {} };
const lineage = (run: string) =>
  JSON.stringify({ version: 1, job: "j", run, ...ABOUT, sources: { in: SPLITS } });
const folder = folderWith({
  _SUCCESS: JSON.stringify({
    version: 1,
    run: "r2",
    schema: [],
    files: [
      { path: "a", rows: 1, bytes: 2, run: "r1", origins: { in: [[0, 2]] } },
      { path: "b", rows: 1, bytes: 2, run: "r2", origins: { in: [[1, 1]] } },
    ],
  }),
  "_LINEAGE-r1": lineage("r1"),
  "_LINEAGE-r2": lineage("r2"),
});

async function printed(...args: string[]): Promise<string> {
  let text = "";
  const write = vi.spyOn(process.stdout, "write").mockImplementation((piece, written: unknown) => {
    text += String(piece);
    (written as () => void)();
    return true;
  });
  await main(args).finally(() => write.mockRestore());
  return text;
}

test("--json gives every split of each file", async () => {
  const file = (name: string, run: string, ranges: string, splits: number[]) => ({
    file: `${folder}/${name}`,
    rows: 1,
    bytes: 2,
    job: "j",
    run,
    ...ABOUT,
    versions: [],
    sources: [{ name: "in", ranges, splits: splits.map((split) => ({ split, ...SPLITS[split] })) }],
  });
  const expected = [file("a", "r1", "0-2", [0, 1, 2]), file("b", "r2", "1", [1])];
  expect(await printed(folder, "--json")).toBe(`${JSON.stringify(expected, null, 2)}\n`);
});

test("the text names an input once, and counts those past 20", async () => {
  const lines = (await printed(`${folder}/a`)).split("\n").map((line) => line.trim());
  expect(lines.slice(3)).toEqual([
    "source  in, splits 0-2",
    ...Array.from({ length: 20 }, (_, at) => `/in/${at} (version v)`),
    "and 5 more (see --json)",
    "",
  ]);
  expect(await printed(`${folder}/b`)).toContain("source  in, split 1\n");
});

test("a file that the sink does not list is refused", async () => {
  await expect(printed(`${folder}/c`, "--json")).rejects.toThrow("_SUCCESS does not list c");
});
