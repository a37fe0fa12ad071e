// Bulk data from one stage to the next, on each transport in turn: node bench/transport.ts [GIB] [ROUNDS] [--local]
// `test/kubernetes/run.sh node bench/transport.ts` runs it between the two nodes of the test cluster.
// With --local it runs on this machine, between two executors and over a MinIO of its own.
import assert from "node:assert/strict";
import { parseArgs } from "node:util";
import type { JobSpecInput } from "../runtime/spec/schema/job.ts";
import { MiB } from "../runtime/support/units.ts";
import { readJsonl, runJob } from "../test/support/jobs.ts";
import { startS3 } from "../test/support/storage/s3.ts";

const TRANSPORTS = ["s3", "direct"] as const;
/** The clock starts after this share of the rows: by then both stages run, and the buffer's head start is spent. */
const WARM_UP = 0.25;
const MODULE = `
import { randomBytes } from "node:crypto";

const NOISE = randomBytes(2 ** 21);

export function make({ id }) {
  return { data: NOISE.subarray(id % 2 ** 20, (id % 2 ** 20) + 2 ** 20) };
}

export class Count {
  call(batch) {
    let bytes = 0;
    for (const data of batch.getChild("data")) bytes += data.length;
    return { bytes: [bytes], at: [Date.now()] };
  }
}`;

type Transport = (typeof TRANSPORTS)[number];
type Arrival = { bytes: number; at: number };

const { values, positionals } = parseArgs({
  options: { local: { type: "boolean" } },
  allowPositionals: true,
});
const [gibibytes = 4, rounds = 3] = positionals.map(Number);
const rows = Math.round(gibibytes * 1024);

function specOf(transport: Transport, output: string) {
  return {
    stages: [
      { name: "ids", read: { format: "range", count: rows, splits: Math.ceil(rows / 256) }, pool: "from" },
      { name: "make", map: { module: "bulk.js", export: "make" }, pool: "from" },
      {
        name: "count",
        mapBatches: { module: "bulk.js", export: "Count", batchSize: 16 },
        instances: { max: 1 },
        pool: "to",
      },
      { name: "save", write: { format: "jsonl", path: output }, pool: "to" },
    ],
    code: { files: { "bulk.js": MODULE } },
    storage: { transport, memoryLimit: "512Mi" },
    scheduling: { bufferLimit: "512Mi", partitionSize: "33Mi" },
  } satisfies JobSpecInput;
}

async function onCluster(transport: Transport): Promise<Arrival[]> {
  const { freshFolder, readRows } = await import("../test/kubernetes/support/bucket.ts");
  const { api } = await import("../test/kubernetes/support/cluster.ts");
  const { ClusterJob, manifest, poolsOnTwoNodes } = await import("../test/kubernetes/support/job.ts");
  const output = freshFolder("transport");
  const spec = { ...specOf(transport, output), executors: poolsOnTwoNodes("from", "to") };
  const job = new ClusterJob(await api.create(manifest(`transport-${transport}`, spec)));
  try {
    await job.succeeded();
  } finally {
    await job.delete();
  }
  return readRows<Arrival>(output);
}

async function onThisMachine(transport: Transport): Promise<Arrival[]> {
  const s3 = await startS3("minio");
  try {
    const args = ["--executors", "2", "--state-dir", await s3.createBucket()];
    const { code, stderr, dir } = await runJob({ spec: specOf(transport, "out"), env: s3.env, args });
    assert.equal(code, 0, stderr);
    return readJsonl<Arrival>(dir, "out");
  } finally {
    await s3.stop();
  }
}

function megabytesPerSecond(arrivals: Arrival[]): number {
  const bytesIn = (some: Arrival[]) => some.reduce((total, { bytes }) => total + bytes, 0);
  assert.equal(bytesIn(arrivals), rows * MiB, "bytes were lost or doubled");
  const [first, ...timed] = arrivals.sort((a, b) => a.at - b.at).slice(arrivals.length * WARM_UP);
  return bytesIn(timed) / 1000 / (timed.at(-1)!.at - first!.at);
}

const rates: Record<Transport, number[]> = { s3: [], direct: [] };
for (let round = 1; round <= rounds; round++) {
  for (const transport of TRANSPORTS) {
    const rate = megabytesPerSecond(await (values.local ? onThisMachine : onCluster)(transport));
    rates[transport].push(rate);
    console.log(`round ${round}, ${transport}: ${rate.toFixed(0)} MB/s`);
  }
}
const median = (transport: Transport) => rates[transport].sort((a, b) => a - b)[Math.floor(rounds / 2)]!;
console.log(
  `${gibibytes} GiB, medians of ${rounds}: s3 ${median("s3").toFixed(0)} MB/s, direct ` +
    `${median("direct").toFixed(0)} MB/s, ${(median("direct") / median("s3")).toFixed(1)} times as fast`,
);
