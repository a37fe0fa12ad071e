import { once } from "node:events";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { startLocal } from "../../../runtime/local/launch.ts";
import { statusSchema } from "../../../runtime/spec/schema/status.ts";
import { parseJob } from "../../../runtime/spec/validate/validate.ts";
import { Logger } from "../../../runtime/support/log.ts";
import {
  isAlive,
  type JobOptions,
  manifestOf,
  readJsonl,
  runCli,
  runJob,
  startJob,
  tempDir,
  waitFor,
  writeFiles,
} from "../../support/jobs.ts";

const ROWS = 20;
const IDS = Array.from({ length: ROWS }, (_, id) => id);

function through(stage: object = {}): NonNullable<JobOptions["stages"]> {
  return [
    { name: "in", read: { format: "range", count: ROWS, splits: 4 } },
    { name: "work", map: { module: "work.ts" }, ...stage },
    { name: "save", write: { format: "jsonl", path: "out" } },
  ];
}

const IDENTITY = { "work.ts": "export default (row) => row;" };

/** Row 10 waits, without giving the event loop a turn, until a file named `open` is there. */
const GATED = {
  "work.ts": `import { existsSync } from "node:fs";
    export default (row, ctx) => {
      if (row.id !== 10) return row;
      ctx.log("at the gate");
      while (!existsSync(new URL("open", import.meta.url))) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20);
      return row;
    };`,
};

const idsIn = (dir: string) =>
  readJsonl<{ id: number }>(dir, "out")
    .map(({ id }) => id)
    .sort((a, b) => a - b);

async function startGated(args: string[] = []) {
  const job = startJob({ stages: through(), files: GATED, args });
  onTestFinished(() => job.kill());
  await job.waitForLog(/at the gate/);
  return job;
}

describe("headrace run", () => {
  test("takes paths from the manifest's folder, applies --set and env, and prints only the status", async () => {
    const manifest = manifestOf({ stages: through(), spec: { env: [{ name: "WORD", value: "hello" }] } });
    const cwd = tempDir({
      "my [job]/job.json": JSON.stringify(manifest),
      "my [job]/work.ts":
        'export default () => { console.log("noise"); return { word: process.env.WORD }; };',
    });
    const { code, stdout, stderr } = await runCli(
      ["run", "my [job]/job.json", "--json", "--set", "stages.in.read.count=1"],
      { cwd },
    );
    expect(code, stderr).toBe(0);
    expect(stderr).toContain("[work] noise");
    expect(statusSchema.parse(JSON.parse(stdout))).toMatchObject({
      phase: "Succeeded",
      conditions: [{ type: "Complete", status: "True" }],
    });
    expect(readJsonl(cwd, "my [job]/out")).toEqual([{ word: "hello" }]);
    expect(readdirSync(join(cwd, "my [job]/.headrace"))).toEqual(["test"]);
  });

  test("runs code from a ConfigMap in the same file, on logical GPUs that it chose, and closes its instances", async () => {
    const code = `import { writeFileSync } from "node:fs";
      export default class {
        setup(ctx) { this.mark = ctx.args.mark; }
        call(row) { return row; }
        async close() { await new Promise((done) => setTimeout(done, 100)); writeFileSync(this.mark, ""); }
      }`;
    const dir = tempDir();
    const stages = through({
      map: { module: "work.ts", with: { mark: join(dir, "closed") } },
      resources: { gpu: 1 },
    });
    const documents = [
      { kind: "ConfigMap", metadata: { name: "code" }, data: { "work.ts": code } },
      manifestOf({ stages, spec: { code: { configMap: "code" }, storage: { url: "scratch" } } }),
    ];
    const files = { "job.yaml": documents.map((document) => JSON.stringify(document)).join("\n---\n") };
    const result = await runJob({ dir, files, env: { CUDA_VISIBLE_DEVICES: "" } });
    expect(result.code, result.stderr).toBe(0);
    expect(result.stderr).toContain("using 1 logical GPU slot");
    expect(idsIn(dir)).toEqual(IDS);
    expect(readdirSync(dir).sort()).toEqual(["closed", "job.yaml", "out", "scratch"]);
  });

  test("exits with 1 when the job fails, and with 2 when it is refused, with the cause in the status", async () => {
    const failed = await runJob({
      stages: through(),
      files: { "work.ts": 'export default () => { throw new Error("no good"); };' },
    });
    expect(failed).toMatchObject({
      code: 1,
      status: { phase: "Failed", conditions: [{ message: expect.stringContaining("no good") }] },
    });
    const refused = await runJob({ stages: through({ resources: { cpu: 3 } }), files: IDENTITY });
    expect(refused).toMatchObject({
      code: 2,
      status: { phase: "Failed", conditions: [{ reason: "DoesNotFit" }] },
    });
    expect(existsSync(join(refused.dir, ".headrace"))).toBe(false);
  });

  test("says so when its port is taken", async () => {
    const server = createServer();
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const { port } = server.address() as AddressInfo;
    const result = await runJob({ stages: through(), files: IDENTITY, args: ["--port", String(port)] });
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(`Port ${port} is in use`) });
  });

  test("fails, and does not hang, when no executor can start", async () => {
    const spec = { env: [{ name: "NODE_OPTIONS", value: "--no-such-option" }] };
    const result = await runJob({ stages: through(), spec, files: IDENTITY });
    expect(result).toMatchObject({ code: 1, status: { conditions: [{ reason: "ExecutorFailed" }] } });
    expect(result.stderr).toContain("--no-such-option");
  });
});

describe("a local run's processes", () => {
  test.each([
    ["SIGINT", 130],
    ["SIGKILL", null],
  ] as const)("all end with %s, and the same command resumes", async (signal, code) => {
    const job = await startGated(["--state-dir", "state"]);
    const processes = job.descendants();
    expect(processes.some(({ depth }) => depth === 2)).toBe(true);
    job.kill(signal);
    expect(await job.done).toMatchObject({ code, status: code ? { phase: "Suspended" } : {} });
    await waitFor(() => !processes.some(({ pid }) => isAlive(pid)));
    expect(idsIn(job.dir)).toEqual([]);

    const again = await runJob({ dir: job.dir, files: { open: "" }, args: ["--state-dir", "state"] });
    expect(again.status, again.stderr).toMatchObject({ phase: "Succeeded", lineage: { epoch: 2 } });
    expect(idsIn(job.dir)).toEqual(IDS);
    expect(readdirSync(join(job.dir, "state"))).toEqual(["test"]);
  });

  test("an executor that dies is replaced, and its workers go with it", async () => {
    const job = await startGated(["--executors", "2", "--port", "0", "--trace", "trace.json"]);
    const before = job.descendants();
    const executors = before.filter(({ depth }) => depth === 1);
    expect(executors).toHaveLength(2);
    const [url] = await job.waitForLog(/http:\/\/127.0.0.1:\d+\//);
    expect(await (await fetch(`${url}metrics`)).text()).toContain("headrace_");

    for (const { pid } of executors) process.kill(pid, "SIGKILL");
    await waitFor(() => !before.some(({ pid }) => isAlive(pid)));
    writeFiles(job.dir, { open: "" });
    const { code, stderr } = await job.done;
    expect(code, stderr).toBe(0);
    expect(stderr).toContain("was killed by SIGKILL. Starting another.");
    expect(idsIn(job.dir)).toEqual(IDS);
    expect(readFileSync(join(job.dir, "trace.json"), "utf8")).toContain("in+work+save");
  });
});

test("startLocal runs a job from a program, and leaves that program as it found it", async () => {
  const dir = tempDir(IDENTITY);
  const job = parseJob(
    manifestOf({ stages: through(), spec: { env: [{ name: "HEADRACE_TEST_WORD", value: "x" }] } }),
  );
  const run = await startLocal(job, { dir, cpus: 1, log: new Logger(() => {}) });
  const pids = run.executorPids();
  expect(await run.outcome).toEqual({ kind: "succeeded" });
  expect(idsIn(dir)).toEqual(IDS);
  expect(pids.map(isAlive)).toEqual([false]);
  expect(process.env).not.toHaveProperty("HEADRACE_TEST_WORD");
});
