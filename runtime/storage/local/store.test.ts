import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { afterAll, expect, test } from "vitest";
import { collect, listAll, storageSuite } from "../../../test/support/storage/storage-suite.ts";
import { MiB } from "../../support/units.ts";
import { folderStorage as storage } from "./store.ts";

const root = mkdtempSync(`${tmpdir()}/headrace-storage-`);
const fresh = () => mkdtempSync(`${root}/case-`);
afterAll(() => rmSync(root, { recursive: true }));

storageSuite(() => root);

test("follows links, but not in circles or to nowhere", async () => {
  const [folder, other] = [fresh(), fresh()];
  writeFileSync(`${other}/a`, "a");
  symlinkSync(other, `${folder}/linked`);
  symlinkSync(folder, `${other}/back`);
  symlinkSync(`${folder}/none`, `${folder}/dangling`);
  expect((await listAll(folder)).map(({ url }) => url)).toEqual([`${folder}/linked/a`]);
});

test("says what is in the way, and does not wait on a pipe", async () => {
  const folder = fresh();
  mkdirSync(`${folder}/folder`);
  writeFileSync(`${folder}/file`, "");
  execFileSync("mkfifo", [`${folder}/pipe`]);
  await expect(storage.read(`${folder}/folder`)).rejects.toMatchObject({ reason: "NotAFile" });
  await expect(collect(storage.stream(`${folder}/pipe`))).rejects.toMatchObject({ reason: "NotAFile" });
  await expect(storage.write(`${folder}/folder`, [])).rejects.toMatchObject({ reason: "NotAFile" });
  await expect(storage.write(`${folder}/file/a`, [])).rejects.toMatchObject({ reason: "NotAFolder" });
  expect(readdirSync(folder).toSorted()).toEqual(["file", "folder", "pipe"]);
});

test("a stream notices a file that is rewritten in place", async () => {
  const path = `${fresh()}/a`;
  writeFileSync(path, Buffer.alloc(2 * MiB));
  const chunks = storage.stream(path)[Symbol.asyncIterator]();
  await chunks.next();
  writeFileSync(path, Buffer.alloc(3 * MiB));
  await expect(chunks.next()).rejects.toMatchObject({ reason: "InputChanged" });
});
