// `make chaos`: node test/chaos/main.ts [FAULTS] [FIRST_SEED]
// Each run has a folder of its own, so several of these can run at once. Give them first seeds that are far apart.
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chaosRun } from "./chaos.ts";
import { erraticPipeline } from "./erratic.ts";
import type { Fault, Transport } from "./faults.ts";
import type { Pipeline } from "./pipeline.ts";
import { steadyPipeline } from "./steady.ts";

const IDS = 1500;
const FAULTS_PER_RUN = 40;
/** Seeds take these in turn. */
const RUNS: { isErratic: boolean; transport: Transport; kinds?: Fault[] }[] = [
  { isErratic: true, transport: "s3" },
  { isErratic: false, transport: "direct" },
  { isErratic: true, transport: "direct", kinds: ["worker"] },
  { isErratic: false, transport: "s3" },
  { isErratic: true, transport: "direct" },
  { isErratic: true, transport: "s3", kinds: ["worker"] },
];

const [wanted = 200, firstSeed = 1] = process.argv.slice(2).map(Number);
const faults: { kind: Fault; transport: string; pipeline: string }[] = [];
const reruns: { cause: string; run: string }[] = [];
let steady: Pipeline | undefined;
let seed = firstSeed;
for (; faults.length < wanted; seed++) {
  const { isErratic, transport, kinds } = RUNS[seed % RUNS.length]!;
  const pipeline = isErratic ? erraticPipeline(IDS, seed) : (steady ??= await steadyPipeline(IDS));
  const name = kinds ? `${pipeline.name} with worker kills only` : pipeline.name;
  const run = `${name} on ${transport}`;
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "chaos-")));
  const started = performance.now();
  const outcome = await chaosRun({ pipeline, transport, seed, most: FAULTS_PER_RUN, kinds, dir }).catch(
    (cause: unknown) => {
      throw new Error(`Seed ${seed}, ${run}, failed. Its files and chaos.log are in ${dir}`, { cause });
    },
  );
  rmSync(dir, { recursive: true });
  faults.push(...outcome.faults.map((kind) => ({ kind, transport, pipeline: name })));
  reruns.push(...outcome.reruns.map(({ reason, after }) => ({ cause: `${reason} after ${after}`, run })));
  console.log(
    `seed ${seed}, ${run}: ${outcome.faults.length} faults, ${outcome.reruns.length} reruns, ` +
      `${outcome.rows} rows right, ${Math.round((performance.now() - started) / 1000)} s`,
  );
}
console.log(`
${faults.length} faults in ${seed - firstSeed} runs: no row lost, doubled or mixed, and no file left behind
  by kind: ${totals(faults, "kind")}
  by transport: ${totals(faults, "transport")}
  by pipeline: ${totals(faults, "pipeline")}
${reruns.length} reruns that an error asked for
  by the fault before: ${totals(reruns, "cause")}
  by run: ${totals(reruns, "run")}`);

function totals<Item>(items: Item[], key: keyof Item): string {
  const groups = [...Map.groupBy(items, (item) => String(item[key]))];
  return (
    groups
      .map(([name, { length }]) => `${name} ${length}`)
      .sort()
      .join(", ") || "none"
  );
}
