import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { Pack } from "tar";
import { expect, test } from "vitest";
import { tempDir } from "../../test/support/jobs.ts";
import { pack, unpack, writeFiles } from "./code-bundle.ts";

test("a bundle carries files and folders, and leaves links behind", async () => {
  const [from, to] = [tempDir({ "lib/a.ts": "a", "@b.py": "b" }), tempDir()];
  await unpack(await pack(from, ["lib", "@b.py"]), to);
  expect(["lib/a.ts", "@b.py"].map((path) => readFileSync(join(to, path), "utf8"))).toEqual(["a", "b"]);

  symlinkSync("lib", join(from, "link"));
  const empty = tempDir();
  await unpack(await buffer(new Pack({ cwd: from }).add("link").end()), empty);
  expect(readdirSync(empty)).toEqual([]);
});

test("a damaged bundle and a path that leaves the folder are refused", async () => {
  await expect(unpack(Buffer.from("not a bundle"), tempDir())).rejects.toMatchObject({
    reason: "InvalidBundle",
  });
  await expect(writeFiles({ "../a.ts": "" }, tempDir())).rejects.toThrow("leads out of");
});
