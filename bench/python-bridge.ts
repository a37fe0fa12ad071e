// What crossing into Python costs: one class in a plain Python loop, and then behind the bridge, in turn.
// Usage: HEADRACE_PYTHON=.cache/venv/bin/python npx node bench/python-bridge.ts
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { toTable } from "../runtime/data/convert/table.ts";
import { tensor } from "../runtime/data/types/tensor.ts";
import type { TransformStep } from "../runtime/protocol/plan.ts";
import type { EngineContext } from "../runtime/protocol/stage-function.ts";
import { loadPython } from "../runtime/python-bridge/bridge.ts";
import { interpreterOf } from "../runtime/python-bridge/process.ts";

const CODE_DIR = join(import.meta.dirname, "python-bridge");
const SHAPE = [64, 224, 224, 3];
const MODEL_SECONDS = 0.02;
const BATCHES = 60;
const ROWS = 200_000;
const ROUNDS = 5;
const TARGET = 1.1;

async function start(kind: TransformStep["kind"], name: string, args: Record<string, unknown> = {}) {
  const fn = { module: "model.py", export: name, language: "python" } as const;
  const stage = loadPython({ name, kind, fn, args, schema: {}, concurrency: 1, retries: 0 });
  const ctx = {
    args,
    codeDir: CODE_DIR,
    resources: { cpu: 1 },
    signal: new AbortController().signal,
    random: Math.random,
    log: console,
  } as unknown as EngineContext;
  await stage.setup!(ctx);

  /** Feeds the stage as a worker does, and gives the seconds taken. */
  async function time(calls: number, input: (index: number) => unknown, window = () => stage.window!) {
    const began = performance.now();
    const inFlight: unknown[] = [];
    for (let index = 0; index < calls; index++) {
      while (inFlight.length >= window()) await inFlight.shift();
      inFlight.push(stage.call(input(index), ctx));
    }
    await Promise.all(inFlight);
    return (performance.now() - began) / 1000;
  }
  return { time, close: () => stage.close!() };
}

const median = (values: number[]) => values.toSorted((a, b) => a - b)[values.length >> 1]!;

async function measureBatches(device: "cpu" | "gpu", output: "labels" | "input and labels" | "new images") {
  const pixels = new Uint8Array(SHAPE.reduce((size, length) => size * length)).fill(1);
  const batch = toTable({ image: tensor(pixels, SHAPE) }, { stage: "bench" });
  const stage = await start("mapBatches", "Model", { seconds: MODEL_SECONDS, device, output, shape: SHAPE });
  const loop = [join(CODE_DIR, "model.py"), MODEL_SECONDS, device, output, BATCHES, ...SHAPE].map(String);
  const plain: number[] = [];
  const bridged: number[] = [];
  for (let round = 0; round < ROUNDS; round++) {
    plain.push(Number(execFileSync(interpreterOf(process.env), loop, { encoding: "utf8" })));
    bridged.push(await stage.time(BATCHES, () => batch));
  }
  await stage.close();
  const perBatch = (seconds: number[]) => Number(((median(seconds) * 1000) / BATCHES).toFixed(2));
  const ratio = Number((median(bridged) / median(plain)).toFixed(3));
  return { device, output, "loop ms": perBatch(plain), "bridge ms": perBatch(bridged), ratio };
}

const results = [
  await measureBatches("gpu", "labels"),
  await measureBatches("cpu", "labels"),
  await measureBatches("cpu", "input and labels"),
  await measureBatches("cpu", "new images"),
];
console.log(`Batches of ${SHAPE.join("x")} bytes. Medians of ${ROUNDS} rounds of ${BATCHES}.`);
console.table(results);
const isMet = results.every(({ output, ratio }) => output === "new images" || ratio < TARGET);
console.log(`Target, a ratio under ${TARGET} for a model that gives labels: ${isMet ? "met" : "missed"}`);

const rows = await start("map", "add_one");
const row = (id: number) => ({ id, text: "a short line of text" });
const oneByOne = ROWS / 20 / (await rows.time(ROWS / 20, row, () => 1));
const windowed = ROWS / (await rows.time(ROWS, row));
await rows.close();
console.log(
  `A trivial map: ${Math.round(windowed)} rows/s, ${(windowed / oneByOne).toFixed(1)} times a round trip for each row`,
);
