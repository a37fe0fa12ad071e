import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { Dataset } from "../../../runtime/index.ts";
import { readJsonl, tempDir } from "../../support/jobs.ts";

const SOURCE = `
import { existsSync, writeFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
const show = () => ["COLOUR", "ONLY_RED", "INHERITED"].map((name) => process.env[name] ?? "-").join();
const atLoad = show();
export default {
  async splits({ args }) {
    writeFileSync(args.mine, "");
    while (!existsSync(args.other)) await sleep(10);
    process.env.SET_BY_SOURCE = "1";
    return [{ atLoad, inSplits: show() }];
  },
  read: (split) => [{ ...split, inWorker: show() }],
};`;

test("two jobs that run at once each have their own env, and leave the program's alone", async () => {
  vi.stubEnv("INHERITED", "yes");
  const dir = tempDir({ "source.mjs": SOURCE });
  const before = { ...process.env };
  const seen = new Set<string | undefined>();
  const watch = setInterval(() => seen.add(process.env.COLOUR), 5);
  const run = (mine: string, other: string, env: Record<string, string>) =>
    Dataset.read({ module: "source.mjs", with: { mine: join(dir, mine), other: join(dir, other) } })
      .configure({ dir, cpus: 1, env: Object.entries(env).map(([name, value]) => ({ name, value })) })
      .writeJsonl(`out-${mine}`);
  await Promise.all([
    run("red", "blue", { COLOUR: "red", ONLY_RED: "1" }),
    run("blue", "red", { COLOUR: "blue$(ONLY_RED)" }),
  ]).finally(() => clearInterval(watch));

  const everywhere = (text: string) => [{ atLoad: text, inSplits: text, inWorker: text }];
  expect(readJsonl(dir, "out-red")).toEqual(everywhere("red,1,yes"));
  expect(readJsonl(dir, "out-blue")).toEqual(everywhere("blue$(ONLY_RED),-,yes"));
  expect([...seen]).toEqual([undefined]);
  expect({ ...process.env }).toEqual(before);
});

test.each([
  ["throw new Error(`refused ${process.env.DB_PASSWORD}`)", /failed in splits\(\).*refused \[redacted\]/],
  ["process.exit(3)", /failed in splits\(\): its process exited with code 3/],
])("a source whose splits() does `%s` fails its job, and not the program", async (code, message) => {
  const dir = tempDir({ "source.mjs": `export default { splits() { ${code}; }, read() {} };` });
  const rows = Dataset.read({ module: "source.mjs" }, { retries: 0 }).configure({
    dir,
    cpus: 1,
    env: [{ name: "DB_PASSWORD", value: "correct-horse-battery" }],
  });
  await expect(rows.count()).rejects.toMatchObject({
    reason: "SourceFailed",
    message: expect.stringMatching(message),
  });
});
