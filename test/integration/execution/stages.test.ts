import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { isAlive, readJsonl, runJob, startJob, waitFor } from "../../support/jobs.ts";

const save = { name: "save", write: { format: "jsonl", path: "out" } } as const;
const range = (count: number, splits = 1) =>
  ({ name: "ids", read: { format: "range", count, splits } }) as const;
const from = (name: string) => ({ module: "stages.ts", export: name });

test.each([true, false])("every kind of function gives the same rows with fuse: %s", async (fuse) => {
  const code = `
    import { Table } from "apache-arrow";
    enum Parity { Even, Odd }
    export function* copies(row: { id: number }) { yield row; yield { id: row.id + 1000 }; }
    export const even = async ({ id }: { id: number }) => id % 2 === Parity.Even;
    export class Scale {
      factor = 0;
      async setup(ctx) { this.factor = Number(new TextDecoder().decode(await ctx.open(ctx.args.file).read())); }
      call(batch: Table) {
        if (!(batch instanceof Table)) throw new Error("not the engine's Arrow");
        return { id: [...batch.getChild("id")].map((id) => Number(id) * this.factor) };
      }
    }
    export default ({ id }) => ({ id, half: id / 2 });`;
  const {
    code: exit,
    stderr,
    dir,
    status,
  } = await runJob({
    files: { "stages.ts": code, "factor.txt": "3" },
    stages: [
      range(1000, 3),
      { name: "copies", flatMap: from("copies"), fuse },
      { name: "even", filter: from("even"), concurrency: 4, fuse },
      { name: "scale", mapBatches: { ...from("Scale"), with: { file: "factor.txt" }, batchSize: 64 }, fuse },
      { name: "half", map: { module: "stages.ts" }, fuse },
      save,
    ],
  });
  expect(exit, stderr).toBe(0);
  const rows = readJsonl<{ id: number }>(dir, "out").sort((a, b) => a.id - b.id);
  expect(rows).toEqual(Array.from({ length: 1000 }, (_, at) => ({ id: at * 6, half: at * 3 })));
  expect(status.stages?.map(({ rowsOut }) => rowsOut)).toEqual([1000, 2000, 1000, 1000, 1000, 1000]);
});

test("an exception names the stage, the file, its line and the user's line, three tasks later", async () => {
  const lines = Array.from({ length: 5000 }, (_, n) => JSON.stringify({ n: n + 1, pad: "x".repeat(50) }));
  const code = `export const twice = (row) => [row, row];
    export const same = (batch) => batch;
    export function check(row) {
      return row.n === 4321 ? row.missing.field : row;
    }`;
  const {
    code: exit,
    stderr,
    dir,
  } = await runJob({
    files: { "stages.ts": code, "in.jsonl": lines.join("\n") },
    stages: [
      { name: "lines", read: { format: "jsonl", path: "in.jsonl", splits: 4 } },
      { name: "twice", flatMap: from("twice"), fuse: false },
      { name: "same", mapBatches: { ...from("same"), batchSize: 100 }, fuse: false },
      { name: "check", map: from("check") },
      save,
    ],
  });
  expect(exit).toBe(1);
  expect(stderr).toContain(`Stage "check" failed on row 4321 of ${dir}/in.jsonl: TypeError: Cannot read`);
  expect(stderr).toContain("(at stages.ts:4)");
});

test("the next stage starts while its producer still runs", async () => {
  const code = `
    import { existsSync, writeFileSync } from "node:fs";
    import { setTimeout as sleep } from "node:timers/promises";
    const seen = import.meta.dirname + "/seen";
    export async function* slow() {
      yield { id: 0 };
      while (!existsSync(seen)) await sleep(10);
      yield { id: 1 };
    }
    export const notice = (row) => (writeFileSync(seen, ""), row);`;
  const { dir, stderr } = await runJob({
    files: { "stages.ts": code },
    stages: [
      range(1),
      { name: "slow", flatMap: from("slow") },
      { name: "notice", map: from("notice"), fuse: false },
      save,
    ],
  });
  expect(readJsonl(dir, "out"), stderr).toHaveLength(2);
});

test("kill -9 of the command leaves no process, even one that is busy", async () => {
  const code = `
    import { spawn } from "node:child_process";
    import { writeFileSync } from "node:fs";
    export function spin() {
      writeFileSync(import.meta.dirname + "/child", String(spawn("sleep", ["1000"]).pid));
      for (;;);
    }`;
  const job = startJob({
    files: { "stages.ts": code },
    stages: [range(1), { name: "spin", map: from("spin") }, save],
  });
  const file = join(job.dir, "child");
  const child = Number(await waitFor(() => existsSync(file) && readFileSync(file, "utf8")));
  const pids = job.descendants().map(({ pid }) => pid);
  expect(pids).toContain(child);
  job.kill("SIGKILL");
  await waitFor(() => !pids.some(isAlive));
});

test("a custom source that fails half-way is retried without doubling a row", async () => {
  const code = `
    let failures = 0;
    export default {
      splits: () => [{}],
      async *read() {
        for (let id = 0; id < 20_000; id++) {
          if (id === 15_000 && failures++ === 0) throw new Error("busy");
          yield { id };
        }
      },
    };`;
  const { dir, stderr } = await runJob({
    files: { "source.ts": code },
    stages: [{ name: "pages", read: { module: "source.ts" }, retries: 1 }, save],
  });
  expect(readJsonl(dir, "out"), stderr).toEqual(Array.from({ length: 20_000 }, (_, id) => ({ id })));
});

test("a custom sink that gets no rows succeeds, though its inputs' columns conflict", async () => {
  const { code, stderr } = await runJob({
    files: { "a.jsonl": '{"id":1}', "b.jsonl": '{"id":"x"}', "none.mjs": "export default () => false;" },
    stages: [
      { name: "a", read: { format: "jsonl", path: "a.jsonl" } },
      { name: "b", read: { format: "jsonl", path: "b.jsonl" } },
      { name: "few-a", inputs: ["a"], filter: { module: "none.mjs" }, fuse: false },
      { name: "few-b", inputs: ["b"], filter: { module: "none.mjs" }, fuse: false },
      { name: "send", inputs: ["few-a", "few-b"], write: { module: "none.mjs" } },
    ],
  });
  expect(code, stderr).toBe(0);
});
