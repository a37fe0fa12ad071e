import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { expect, test, type TestContext } from "vitest";
import { JOB } from "../../operator/api/resources.ts";
import { readManifest } from "../../runtime/spec/load/manifest.ts";
import { PYTHON, ROOT, runJob, tempDir } from "../support/jobs.ts";
import { freshFolder, get, list, put } from "./support/bucket.ts";
import { kubectl, NAMESPACE, run } from "./support/cluster.ts";
import { MINI_LM } from "./support/fetch-models.ts";
import { ClusterJob } from "./support/job.ts";

const TOOLS = join(ROOT, ".cache/tools/examples");

/** Does not block, since the other example may be watching for a short-lived pod. */
async function readParquet<Row>(folder: string): Promise<Row[]> {
  const dump =
    "import json, sys, pyarrow.parquet as pq; print(json.dumps(pq.read_table(sys.argv[1]).to_pylist()))";
  return JSON.parse(await run(PYTHON, ["-c", dump, folder])) as Row[];
}

/** Runs an example here and on the cluster, with nothing changed but its paths. */
async function runBoth<Row>(
  context: TestContext,
  name: string,
  inputs: string[],
  paths: (folder: string) => string[],
  uploads: Record<string, string>,
) {
  const folder = freshFolder(name);
  for (const [key, file] of Object.entries(uploads)) await put(`${folder}/${key}`, readFileSync(file));
  const file = join(ROOT, "examples", name, "job.yaml");
  const { source } = await readManifest(file, [...paths(folder), `stages.save.write.path=${folder}/out`]);
  await kubectl(["apply", "--filename", "-"], JSON.stringify(source));
  const job = await ClusterJob.of(context, { ...JOB, metadata: { name, namespace: NAMESPACE } });

  const gpuPod = await job.until("a GPU pod", async () => (await job.pods("gpu"))[0]);
  expect(gpuPod.spec!.containers[0]!.resources!.limits).toEqual({ "nvidia.com/gpu": "1" });
  expect(await job.stateUrl()).toMatch(/^s3:/);
  const status = await job.succeeded();
  await kubectl(["wait", "--for=condition=Complete", `sbj/${name}`]);
  expect(status.buffer!.peakBytes).toBeGreaterThan(0);

  const out = tempDir();
  const sets = [...paths(folder).slice(0, 1), ...inputs, `stages.save.write.path=${out}/out`];
  const local = await runJob({
    manifest: file,
    args: ["--gpus", "1", ...sets.flatMap((set) => ["--set", set])],
  });
  expect(local.code, local.stderr).toBe(0);
  const written = (await list(`${folder}/out`)).filter((url) => url.endsWith(".parquet"));
  const copies = await Promise.all(written.map(async (url) => [basename(url), await get(url)] as const));
  return {
    cluster: await readParquet<Row>(tempDir(Object.fromEntries(copies))),
    local: await readParquet<Row>(`${out}/out`),
  };
}

test.concurrent("embed-documents gives the local run's rows", async (context) => {
  type Row = { path: string; text: string; embedding: number[] };
  const { cluster, local } = await runBoth<Row>(
    context,
    "embed-documents",
    [],
    (folder) => [
      `stages.documents.read.path=${folder}/documents`,
      `stages.tokenize.mapBatches.with.tokenizer=${folder}/tokenizer.json`,
      `stages.embed.mapBatches.with.model=${folder}/model.onnx`,
    ],
    {
      "documents/yaml.md": join(ROOT, "node_modules/yaml/README.md"),
      "documents/sharp.md": join(ROOT, "node_modules/sharp/README.md"),
      "tokenizer.json": MINI_LM.tokenizer,
      "model.onnx": MINI_LM.model,
    },
  );
  // Rows are batched and padded differently from run to run, which moves the last digits.
  const order = (rows: Row[]) => rows.toSorted((a, b) => (a.path + a.text).localeCompare(b.path + b.text));
  const close = (row: Row) => ({ ...row, embedding: row.embedding.map((value) => expect.closeTo(value, 4)) });
  expect(local.length).toBeGreaterThan(10);
  expect(order(cluster)).toEqual(order(local).map(close));
});

test.concurrent("classify-images gives the local run's rows", async (context) => {
  type Row = { path: string; label: string; score: number };
  const photos = readdirSync(join(TOOLS, "photos"));
  const { cluster, local } = await runBoth<Row>(
    context,
    "classify-images",
    [
      `stages.classify.mapBatches.with.model=${TOOLS}/model/resnet50.onnx`,
      `stages.label.map.with.labels=${TOOLS}/model/labels.json`,
    ],
    (folder) => [
      `stages.photos.read.path=${folder}/photos`,
      `stages.classify.mapBatches.with.model=${folder}/model/resnet50.onnx`,
      `stages.label.map.with.labels=${folder}/model/labels.json`,
    ],
    Object.fromEntries(
      [...photos.map((photo) => `photos/${photo}`), "model/resnet50.onnx", "model/labels.json"].map(
        (path) => [path, join(TOOLS, path)],
      ),
    ),
  );
  const order = (rows: Row[]) => rows.toSorted((a, b) => a.path.localeCompare(b.path));
  expect(local).toHaveLength(photos.length);
  expect(order(cluster)).toEqual(
    order(local).map((row) => ({ ...row, score: expect.closeTo(row.score, 4) })),
  );
});
