import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setImmediate } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test } from "vitest";
import { storageFor } from "../../storage/registry.ts";
import type { Storage } from "../../storage/storage.ts";
import { Journal } from "./journal.ts";
import { encodeSegment, segmentUrl } from "./segment.ts";

function newFolder() {
  const folder = mkdtempSync(join(tmpdir(), "journal-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  return folder;
}

async function open(folder: string, storage = storageFor(folder)) {
  const journal = new Journal<string>(storage, folder, (entry) => entry.startsWith("split"));
  await journal.seal();
  const history = await journal.read();
  const entries: string[] = [];
  for await (const batch of history.batches()) entries.push(...batch);
  if (entries.length === 0) await journal.reset(["begin"]);
  return { journal, entries, history };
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
  expect([next.entries, next.journal.generation]).toEqual([["begin", "a", "b"], 2]);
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
  expect([third.entries, third.journal.generation]).toEqual([["all"], 3]);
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
  { what: "of a later version", content: gzipSync('{"version":99}\n'), error: /version 99.*Upgrade/ },
])("a segment that is $what is named", async ({ content, error }) => {
  const folder = newFolder();
  const { journal } = await open(folder);
  await commit(journal, "a");
  await commit(journal, "b");
  if (content) writeFileSync(segmentUrl(folder, 3), content);
  else rmSync(segmentUrl(folder, 3));
  await expect(open(folder)).rejects.toThrow(error);
});

test("lasting entries outlive compactions and drivers, once each and in order", async () => {
  const folder = newFolder();
  const { journal } = await open(folder);
  await commit(journal, "split 1", "a");
  await compact(journal, "first");
  await commit(journal, "split 2");
  const second = await open(folder);
  expect(second.entries).toEqual(["split 1", "first", "split 2"]);

  second.journal.compacted = () => ["second"];
  await commit(second.journal, "x".repeat(5 * 2 ** 20));
  // This commit compacts, and "b" is appended while it does.
  const compacting = commit(second.journal, "split 3", "folded into the snapshot");
  await setImmediate();
  await Promise.all([compacting, commit(second.journal, "b")]);
  const { entries, history } = await open(folder);
  expect(entries).toEqual(["split 1", "split 2", "split 3", "second", "b"]);
  expect([history.first, history.last]).toEqual(["second", "b"]);
});

test("a reset deletes the lasting entries of the run before", async () => {
  const folder = newFolder();
  const { journal } = await open(folder);
  await commit(journal, "split 1");
  await compact(journal, "all");
  await journal.reset(["again"]);
  expect(readdirSync(folder)).toHaveLength(2);
  expect((await open(folder)).entries).toEqual(["again"]);
});

test("a missing segment of lasting entries is named", async () => {
  const folder = newFolder();
  const { journal } = await open(folder);
  await commit(journal, "split 1");
  await compact(journal, "all");
  rmSync(segmentUrl(folder, 3));
  await expect(open(folder)).rejects.toThrow(/000000000003\.jsonl\.gz is missing.*--fresh/);
});

test("the lasting entries of version 1, whose headers do not mark them, outlive a compaction", async () => {
  const folder = newFolder();
  const v1 = { version: 1, writer: "old" };
  const snapshot = { ...v1, kind: "snapshot" as const, epoch: 1, seals: [] };
  writeFileSync(segmentUrl(folder, 1), await encodeSegment(snapshot, ['"begin"', '"split 1"']));
  writeFileSync(segmentUrl(folder, 2), await encodeSegment({ ...v1, kind: "log" }, ['"split 2"', '"a"']));
  const { journal, entries } = await open(folder);
  expect(entries).toEqual(["begin", "split 1", "split 2", "a"]);
  await compact(journal, "all");
  expect((await open(folder)).entries).toEqual(["split 1", "split 2", "all"]);
});

test("keepUp commits only a large backlog", async () => {
  const { journal } = await open(newFolder());
  const before = journal.position;
  journal.append("a");
  await journal.keepUp();
  expect(journal.position).toBe(before);
  journal.append("x".repeat(5 * 2 ** 20));
  await journal.keepUp();
  expect(journal.position).toBe(before + 1);
});
