import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { BUILTINS } from "../../../runtime/spec/builtins/catalog.ts";
import { manifestOf, ROOT, runCli, tempDir } from "../../support/jobs.ts";

const JOB = `apiVersion: headrace.dev/v1alpha1
kind: StreamingBatchJob
metadata: { name: shop }
spec:
  stages:
    - name: in
      read: { format: range, count: 10 }
    - name: prepare
      map: { module: stages.ts, export: prepare }
    - name: model
      mapBatches: { module: stages.ts, export: Model, batchSize: 8 }
      resources: { gpu: 1 }
    - name: save
      write: { format: jsonl, path: out }
`;
const STAGES = 'throw new Error("ran");\nexport function prepare() {}\nexport class Model {}';

function cli(args: string[], job = JOB) {
  return runCli(args, {
    cwd: tempDir({ "job.yaml": job, "stages.ts": STAGES }),
    env: { CUDA_VISIBLE_DEVICES: "" },
  });
}

describe("the command line", () => {
  test("prints its version", async () => {
    const { version } = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8"));
    expect(await cli(["--version"])).toEqual({ code: 0, stdout: `${version}\n`, stderr: "" });
  });

  test("has no command or option that the manual leaves out", async () => {
    const manual = readFileSync(join(ROOT, "docs/reference/cli.md"), "utf8");
    const commands = (await cli(["--help"])).stdout.match(/(?<=^ {2})\w+/gm)!;
    expect(commands).toEqual(
      expect.arrayContaining(["run", "validate", "explain", "submit", "status", "lineage"]),
    );
    expect(commands.filter((name) => !manual.includes(`headrace ${name}`))).toEqual([]);
    for (const name of ["run", "validate", "explain"]) {
      const options = (await cli([name, "--help"])).stdout.match(/--[a-z-]+/g)!;
      expect(options.filter((option) => !manual.includes(option))).toEqual([]);
    }
  });

  test.each([
    ["rnu", 'Did you mean "run"?'],
    ["run", "JOB.yaml is missing."],
    ["run job.yaml --cpu 2", 'Did you mean "--cpus"?'],
    ["run job.yaml --cpus many", '--cpus must be a number from 1 to 4096, not "many".'],
    ["run job.yaml --gpus 0", "raise --gpus"],
    ["explain job.yaml --set --json", "--set needs a value"],
    ["builtins onx", 'Did you mean "onnx"?'],
  ])("refuses %j", async (line, message) => {
    expect(await cli(line.split(" "))).toEqual({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining(message),
    });
  });
});

describe("validate", () => {
  test("accepts every example", async () => {
    const manifests = readdirSync(join(ROOT, "examples"), { recursive: true, encoding: "utf8" }).filter(
      (file) => /^[^/]+\/job.yaml$/.test(file),
    );
    const { code, stdout, stderr } = await runCli(["validate", ...manifests], {
      cwd: join(ROOT, "examples"),
    });
    expect({ code, stderr }).toEqual({ code: 0, stderr: "" });
    expect(stdout.match(/is valid/g)).toHaveLength(manifests.length);
  });

  test("reports mistakes in the manifest and in its code together, in the file's order", async () => {
    const job = JOB.replace("gpu: 1", "gpus: 1")
      .replace("export: prepare", "export: prepar")
      .replace("count: 10", "count: ten");
    const { code, stderr } = await cli(["validate", "job.yaml"], job);
    expect(code).toBe(2);
    expect(stderr.trimEnd().split("\n")).toEqual([
      'job.yaml:7:30: spec.stages[in].read.count must be a number, not "ten".',
      'job.yaml:9:33: spec.stages[prepare].map.export names "prepar", but stages.ts has no export of that name. Did you mean "prepare"?',
      'job.yaml:12:20: spec.stages[model].resources.gpus is not a known field. Did you mean "gpu"?',
    ]);
  });

  test("refuses a job that its own pools cannot run", async () => {
    const { code, stderr } = await cli(["validate", "job.yaml", "--set", "executors=[{name: cpu}]"]);
    expect(code).toBe(2);
    expect(stderr).toContain('job.yaml: Stage "model" needs 1 GPU, but an executor has at most 0 GPUs.');
  });

  test("reads standard input, and does not look for code that is kept elsewhere", async () => {
    const input = `${JOB}  code: { configMap: on-the-cluster }\n`;
    expect(await runCli(["validate", "-"], { cwd: tempDir(), input })).toMatchObject({ code: 0, stderr: "" });
  });

  test("keeps a manifest's text from steering the terminal", async () => {
    const job = JSON.stringify({ ...manifestOf({ stages: [] }), "\u001b[2J\u009b": 1 });
    const { stderr } = await cli(["validate", "job.yaml"], job);
    expect(stderr).toContain("is not a known field");
    expect(stderr.replaceAll("\n", "")).not.toMatch(/\p{Cc}/u);
  });
});

describe("explain", () => {
  test("prints the physical plan without running the code", async () => {
    const { code, stdout } = await cli([
      "explain",
      "job.yaml",
      "--cpus",
      "3",
      "--set",
      "scheduling.bufferLimit=64Mi",
    ]);
    expect(code).toBe(0);
    expect(stdout).toContain("shop: 4 stages in 3 physical stages");
    expect(stdout).toContain("2. model (1 GPU, on instances)\n     <- in+prepare (forward: ");
    expect(stdout).toContain("a buffer of 64 MiB, partitions of up to 16 MiB");
    expect(stdout).toContain("Pool local: 1 executor with 3 CPUs, 1 GPU");
  });

  test("shows the pools of a cluster", async () => {
    expect((await cli(["explain", "job.yaml", "--cluster"])).stdout).toMatch(
      /Pool cpu: 0 to 8 executors.*\nPool gpu: /,
    );
  });
});

test("builtins lists every built-in, and describes one", async () => {
  expect((await cli(["builtins"])).stdout.match(/^[a-z]\S+/gm)).toEqual(Object.keys(BUILTINS));
  expect((await cli(["builtins", "tokenize"])).stdout).toMatch(
    /tokenizer \(string, required\)[^]*maxLength \(integer, default 512\)/,
  );
});
