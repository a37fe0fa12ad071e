import { rmSync } from "node:fs";
import { afterAll, afterEach, expect, test, vi } from "vitest";
import { folderWith, readStep, removeFolders } from "../../../../test/support/data/formats.ts";
import { writeFiles } from "../../../../test/support/jobs.ts";
import { storageFor } from "../../../storage/registry.ts";
import { formatOf } from "../../registry.ts";
import type { FileFormat } from "../format.ts";
import { listFiles } from "./files.ts";

afterAll(removeFolders);
afterEach(() => vi.restoreAllMocks());

const OLD = "part-20260101000000-aaaaaaaa-00000.jsonl";
const NEW = "part-20260102000000-bbbbbbbb-00000.jsonl";

function committed(run: string, paths: string[]): Record<string, string> {
  const success = { version: 1, run, schema: [], incremental: {}, files: paths.map((path) => ({ path })) };
  return { _SUCCESS: JSON.stringify(success), [`_INPUTS-${run}`]: "" };
}

async function list(root: string, glob = "") {
  const step = readStep({ format: "jsonl", path: root + glob });
  const pages = await Array.fromAsync(listFiles((formatOf("jsonl") as FileFormat).read, step));
  const relative = (url: string) => url.slice(root.length + 1);
  return {
    files: pages.flatMap(({ files }) => files.map(({ url }) => relative(url))),
    passedOver: pages.flatMap(({ warnings = [] }) =>
      warnings.flatMap(({ examples }) => examples!.map(relative)),
    ),
  };
}

test.each(["", "/*/*.jsonl", "/day=*"])(
  "an incremental sink gives what _SUCCESS lists to %j",
  async (glob) => {
    const [before, after] = [`day=1/${OLD}`, `day=1/${NEW}`];
    const root = folderWith({ [before]: "", [after]: "", ...committed("a", [before]) });
    expect(await list(root, glob)).toEqual({ files: [before], passedOver: [after] });
    writeFiles(root, committed("b", [after]));
    expect(await list(root, glob)).toEqual({ files: [after], passedOver: [before] });
  },
);

test("a commit during the listing loses no file", async () => {
  const root = folderWith({ [OLD]: "", ...committed("a", [OLD]) });
  const storage = storageFor(root);
  const original = storage.list.bind(storage);
  let listings = 0;
  vi.spyOn(storage, "list").mockImplementation(async function* (...args) {
    yield* original(...args);
    if (listings++ > 0) return;
    writeFiles(root, { [NEW]: "", ...committed("b", [NEW]) });
    rmSync(`${root}/${OLD}`);
  });
  expect(await list(root)).toEqual({ files: [NEW], passedOver: [] });
});

test("a file that the sink has lost is an error, if the path asks for it", async () => {
  const root = folderWith({ [OLD]: "", ...committed("a", [OLD, NEW]) });
  await expect(list(root)).rejects.toMatchObject({ reason: "OutputDamaged" });
  expect((await list(root, "/part-20260101*")).files).toEqual([OLD]);
});

test.each<Record<string, string>>([{ "a.jsonl": "" }, { [OLD]: "", _SUCCESS: "{}" }])(
  "another folder costs no read: %j",
  async (files) => {
    const root = folderWith(files);
    const stream = vi.spyOn(storageFor(root), "stream");
    expect((await list(root)).files).toHaveLength(1);
    expect(stream).not.toHaveBeenCalled();
  },
);
