import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { tempDir } from "../../test/support/jobs.ts";
import { pack } from "./code-bundle.ts";
import { pinnedCode, watchConfigMap } from "./pinned-code.ts";

async function startDriver(code: object, stateUrl: string, restart: number, configMapDir = "") {
  const places = { stateUrl, restart, configMapDir, codeDir: tempDir() };
  await pinnedCode(code, places);
  return { text: readFileSync(`${places.codeDir}/a.ts`, "utf8"), isEdited: await watchConfigMap(places) };
}

test("a ConfigMap's edit is noticed, and reaches only the drivers after a restart", async () => {
  const [state, mounted] = [tempDir(), tempDir({ "a.ts": "one" })];
  const start = (restart: number) => startDriver({ configMap: "code" }, state, restart, mounted);
  const first = await start(0);
  expect(await first.isEdited()).toBe(false);
  writeFileSync(`${mounted}/a.ts`, "two");
  const [second, third] = [await start(0), await start(1)];
  expect([second.text, third.text]).toEqual(["one", "two"]);
  expect(await Promise.all([first, second, third].map(({ isEdited }) => isEdited()))).toEqual([
    true,
    true,
    false,
  ]);
  expect(readdirSync(`${state}/code`)).toEqual(["1.tar.gz"]);
});

test("a bundle may be deleted once a driver has read it", async () => {
  const [state, url] = [tempDir(), `${tempDir()}/code.tar.gz`];
  writeFileSync(url, await pack(tempDir({ "a.ts": "one" }), ["a.ts"]));
  await startDriver({ url }, state, 0);
  rmSync(url);
  expect((await startDriver({ url }, state, 0)).text).toBe("one");
});
