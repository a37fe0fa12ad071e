import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { storageFor } from "../../storage/open.ts";
import type { Storage } from "../../storage/storage.ts";
import { Journal } from "./journal.ts";
import { segmentUrl } from "./segment.ts";

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "journal-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

async function open(folder: string, storage = storageFor(folder)) {
  const journal = new Journal<string>(storage, folder);
  await journal.seal();
  const entries = await journal.read();
  if (entries.length === 0) await journal.reset(["begin"]);
  return { journal, entries };
}

function commit(journal: Journal<string>, ...entries: string[]) {
  for (const entry of entries) journal.append(entry);
  return journal.commit();
}

async function compact(journal: Journal<string>, into: string) {
  journal.compacted = () => [into];
  await commit(journal, "x".repeat(5 * 2 ** 20));
  await commit(journal, "folded into the snapshot");
}

test("the next driver reads what was committed, and nothing that was not", async () => {
  const folder = newFolder();
  const { journal } = await open(folder);
  await commit(journal, "a", "b");
  journal.append("c");
  const next = await open(folder);
  expect([next.entries, next.journal.epoch]).toEqual([["begin", "a", "b"], 2]);
});

test("callers that commit together share one segment", async () => {
  const { journal } = await open(newFolder());
  const before = journal.position;
  await Promise.all(["a", "b", "c"].map((entry) => commit(journal, entry)));
  expect(journal.position).toBe(before + 1);
});

test("a replaced driver can never commit again, even after its successor has compacted", async () => {
  const folder = newFolder();
  const old = (await open(folder)).journal;
  const { journal } = await open(folder);
  await compact(journal, "all");
  expect(readdirSync(folder)).toHaveLength(3);
  await expect(commit(old, "late")).rejects.toThrow("taken this job over");
  const third = await open(folder);
  expect([third.entries, third.journal.epoch]).toEqual([["all"], 3]);
  await expect(journal.checkFence()).rejects.toThrow("taken this job over");
});

test("a new driver that lands on a number freed by compaction seals again", async () => {
  const folder = newFolder();
  const storage = storageFor(folder);
  const old = (await open(folder)).journal;
  let isFirst = true;
  const slow: Storage = Object.assign(Object.create(storage), {
    async create(url: string, body: Uint8Array) {
      if (isFirst) await compact(old, "all");
      isFirst = false;
      return storage.create(url, body);
    },
  });
  expect((await open(folder, slow)).entries).toEqual(["all"]);
  await expect(commit(old, "late")).rejects.toThrow("taken this job over");
});

test("of drivers that start together, one can commit", async () => {
  const folder = newFolder();
  await open(folder);
  const drivers = await Promise.all([1, 2, 3, 4].map(() => open(folder)));
  const commits = await Promise.allSettled(drivers.map(({ journal }) => commit(journal, "mine")));
  expect(commits.filter(({ status }) => status === "fulfilled")).toHaveLength(1);
});

test.each([
  { what: "missing", content: undefined, error: /000000000003\.jsonl\.gz is missing.*--fresh/ },
  { what: "damaged", content: "not gzip", error: /000000000003\.jsonl\.gz is damaged.*--fresh/ },
  { what: "of a later version", content: gzipSync('{"version":2}\n'), error: /version 2.*Upgrade/ },
])("a segment that is $what is named", async ({ content, error }) => {
  const folder = newFolder();
  const { journal } = await open(folder);
  await commit(journal, "a");
  await commit(journal, "b");
  if (content) writeFileSync(segmentUrl(folder, 3), content);
  else rmSync(segmentUrl(folder, 3));
  await expect(open(folder)).rejects.toThrow(error);
});
