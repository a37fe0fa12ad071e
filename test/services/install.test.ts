import { execFile } from "node:child_process";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { manifestOf, PYTHON, readJsonl, ROOT, tempDir } from "../support/jobs.ts";

/** A user's shell: the system's Node instead of the checkout's, and nothing that `npm run` has set. */
const USER_ENV = {
  ...Object.fromEntries(
    Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache)$)/.test(name)),
  ),
  PATH: process.env
    .PATH!.split(delimiter)
    .filter((folder) => !folder.includes("node_modules"))
    .join(delimiter),
  HEADRACE_PYTHON: PYTHON,
  npm_config_audit: "false",
  npm_config_fund: "false",
  npm_config_prefer_offline: "true",
  npm_config_update_notifier: "false",
  // The script that downloads CUDA fails on a package that it does not know, as it would with no network.
  ONNXRUNTIME_NODE_INSTALL: "no-such-package",
};

async function run(cwd: string, command: string, ...args: string[]): Promise<string> {
  return (await promisify(execFile)(command, args, { cwd, env: USER_ENV, maxBuffer: 2 ** 26 })).stdout;
}

const JOB = {
  "job.yaml": JSON.stringify(
    manifestOf({
      stages: [
        { name: "ids", read: { format: "range", count: 100 } },
        { name: "double", map: { module: "double.ts" } },
        { name: "square", mapBatches: { module: "square.py" } },
        { name: "save", write: { format: "jsonl", path: "out" } },
      ],
    }),
  ),
  "double.ts": `import type { Context, Row } from "headrace";
export default (row: Row, ctx: Context): Row => ({ id: Number(row.id) * 2 + Math.floor(ctx.random()) });`,
  "dataset.ts": readFileSync(join(ROOT, "test/fixtures/dataset-program.ts"), "utf8"),
  "square.py": 'def square(batch):\n    return {**batch, "square": batch["id"] ** 2}\n',
};

/** A repository of the working tree as it is, with nothing built or installed. */
const source = tempDir();

async function snapshot(): Promise<void> {
  const files = await run(ROOT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard");
  for (const file of files.split("\0")) {
    if (file && existsSync(join(ROOT, file))) cpSync(join(ROOT, file), join(source, file));
  }
  await run(source, "git", "init", "--quiet");
  await run(source, "git", "add", ".");
  const identity = [
    "-c",
    "user.name=test",
    "-c",
    "user.email=test@example.invalid",
    "-c",
    "commit.gpgsign=false",
  ];
  await run(source, "git", ...identity, "commit", "--quiet", "--message", "Snapshot");
}

async function tarball(): Promise<string> {
  // Borrowing the checkout's packages saves an install, which the git case covers.
  await run(source, "ln", "-s", join(ROOT, "node_modules"));
  const folder = tempDir();
  return join(folder, (await run(source, "npm", "pack", "--silent", "--pack-destination", folder)).trim());
}

const projects = [
  { from: "a tarball", locate: tarball },
  { from: "a git URL", locate: async () => `git+${pathToFileURL(source).href}` },
].map((each) => ({ ...each, project: tempDir({ ...JOB, "package.json": '{ "type": "module" }' }) }));

beforeAll(async () => {
  await snapshot();
  await Promise.all(
    projects.map(async ({ project, locate }) => run(project, "npm", "install", await locate())),
  );
}, 600_000);

afterAll(() => run(ROOT, "rm", "-rf", ...projects.map(({ project }) => project)));

describe.each(projects)("installed from $from", ({ project }) => {
  const installed = (path: string) => join(project, "node_modules/headrace", path);

  test("the package holds what the built code loads, and no source", () => {
    expect(readFileSync(installed("dist/runtime/monitor/page/index.html"), "utf8")).toContain("<html");
    expect(["runtime", "test", "examples"].map(installed).filter(existsSync)).toEqual([]);
  });

  test("the install outlives a failed CUDA download", () => {
    expect(existsSync(join(project, "node_modules/onnxruntime-node"))).toBe(false);
  });

  test("the command runs TypeScript and Python stages", async () => {
    const status = await run(project, "npx", "--no", "headrace", "run", "job.yaml", "--cpus", "2", "--json");
    expect(JSON.parse(status)).toMatchObject({ phase: "Succeeded" });
    const rows = readJsonl(project, "out");
    expect(rows).toHaveLength(100);
    expect(rows).toContainEqual({ id: 198, square: 198 ** 2 });
  });

  test("a stage's and a Dataset's types check, and the Dataset runs", async () => {
    const options = ["--outDir", "built", "--strict", "--module", "nodenext", "--target", "es2023"];
    const tsc = join(ROOT, "node_modules/.bin/tsc");
    expect(await run(project, tsc, ...options, "double.ts", "dataset.ts")).toBe("");
    expect(JSON.parse(await run(project, "node", "built/dataset.js"))).toEqual([{ id: 30, square: 900 }]);
  });
});
