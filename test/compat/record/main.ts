// Records what a release stores and offers: node test/compat/record/main.ts CHECKOUT [PART...]
import { cluster } from "./cluster.ts";
import { s3 } from "./s3.ts";
import { inputs, serve, sinks, sources, stages, typed } from "./state.ts";
import { surface } from "./surface.ts";

const PARTS: Record<string, () => Promise<void>> = {
  inputs,
  stages,
  sources,
  sinks,
  typed,
  serve,
  s3,
  surface,
  cluster,
};

const [checkout, ...chosen] = process.argv.slice(2);
if (!checkout || chosen.some((name) => !PARTS[name])) {
  console.error(`Usage: main.ts CHECKOUT [${Object.keys(PARTS).join(" ")}]`);
  process.exit(2);
}
for (const name of chosen.length > 0 ? chosen : Object.keys(PARTS)) await PARTS[name]!();
