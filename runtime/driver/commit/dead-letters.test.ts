import { readdirSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { folderWith, removeFolders } from "../../../test/support/data/formats.ts";
import { storageFor } from "../../storage/registry.ts";
import { deferred } from "../../support/async.ts";
import { removeDeadLetterTemps } from "./dead-letters.ts";

afterAll(removeFolders);

test("a run removes its own temporary dead letters and the first release's, but not another run's", async () => {
  const folder = folderWith({ ".headrace-tmp-12-abc-0": "" });
  const ended = deferred();
  async function* body() {
    await ended.promise;
    yield Buffer.from("{}");
  }
  const names = ["run1", "run2"].map((run) => `${"語".repeat(70)}-${run}.jsonl`);
  const writes = Promise.allSettled(
    names.map((name) => storageFor(folder).write(`${folder}/${name}`, body())),
  );
  await expect.poll(() => readdirSync(folder)).toHaveLength(3);
  await removeDeadLetterTemps([{ stage: "in", folder }], "run1");
  ended.resolve();
  await writes;
  expect(readdirSync(folder)).toEqual([names[1]]);
});
