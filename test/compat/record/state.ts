import { cpSync, existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { tempDir, waitFor, writeFiles } from "../../support/jobs.ts";
import { COMPAT, filesUnder, jobFolder, pack } from "../support/recording.ts";
import { releaseModule, runRelease, save, startRelease } from "./release.ts";

const QUIET_MS = 4000;

function saveFolder(name: string, dir: string): void {
  const isState = (path: string) => path.includes("/") && !path.endsWith("/serve.json");
  save(
    name,
    pack(Object.fromEntries(Object.entries(filesUnder(dir)).filter(([path]) => isState(path))), dir),
  );
}

/** Kills the driver once each of the job's held calls has begun, and the journal has stopped growing. */
async function interrupt(dir: string, job: string): Promise<void> {
  const holds = readFileSync(join(dir, `${job}.yaml`), "utf8").match(/hold_?at/gi)!.length;
  const { child, done } = startRelease(dir, ["run", `${job}.yaml`, "--cpus", "12"], { RECORDING: "1" });
  const held = join(dir, "held.log");
  const segments = () => readdirSync(join(dir, ".headrace", job, "journal")).length;
  try {
    await waitFor(() => existsSync(held) && readFileSync(held, "utf8").split("\n").length > holds, 240_000);
    for (let seen = 0; seen < segments(); await sleep(QUIET_MS)) seen = segments();
  } finally {
    child.kill("SIGKILL");
    await done;
  }
}

/** Does what a driver does when its log has grown past 4 MiB. */
export async function compact(url: string): Promise<void> {
  const { ledgerOf, runOf } = await releaseModule("runtime/driver/journal/entries.ts");
  const { Journal } = await releaseModule("runtime/driver/journal/journal.ts");
  const { compactLedger } = await releaseModule("runtime/scheduler/ledger.ts");
  const { storageFor } = await releaseModule("runtime/storage/open.ts");
  const journal = new Journal(storageFor(url), url);
  await journal.seal();
  const entries = await journal.read();
  const head = runOf(entries);
  await journal.reset([head, ...compactLedger(ledgerOf(head.plan, entries))]);
}

const linesOf = (first: number, line: (id: number) => string) =>
  Array.from({ length: 20 }, (_, at) => `${line(first + at)}\n`).join("");

export async function inputs(): Promise<void> {
  const dir = tempDir();
  cpSync(join(COMPAT, "jobs"), dir, { recursive: true });
  await runRelease(dir, ["run", "inputs.yaml"]);
  const folder = join(dir, "inputs");
  writeFiles(folder, { "text.txt": linesOf(0, (id) => `row ${id}`) });
  // Lines of one length make files of one size, and so a split of each.
  const line = (id: number) => ([21, 46].includes(id) ? "{broken}" : `{"id":${id}}`).padEnd(9);
  for (const first of [0, 20, 40]) writeFiles(folder, { [`lines/${first}.jsonl`]: linesOf(first, line) });
  const files = Object.entries(filesUnder(folder)).filter(([path]) => !path.includes("/_"));
  save("inputs", pack(Object.fromEntries(files), dir));
}

export async function stages(): Promise<void> {
  const dir = jobFolder();
  await interrupt(dir, "stages");
  saveFolder("stages", dir);
  await compact(join(dir, ".headrace/stages/journal"));
  const journal = Object.entries(filesUnder(dir)).filter(([path]) => path.includes("/journal/"));
  save("stages-compacted", pack(Object.fromEntries(journal), dir));
}

export async function sources(): Promise<void> {
  const dir = jobFolder();
  await interrupt(dir, "sources");
  saveFolder("sources", dir);
}

/** A finished run, what `lineage` said of it, and then a second run that dies at two points of its commit. */
export async function sinks(): Promise<void> {
  const dir = jobFolder();
  await runRelease(dir, ["run", "sinks.yaml"]);
  saveFolder("finished", dir);
  const lineage = await runRelease(dir, ["lineage", "sinks/hive", "--json"]);
  save("lineage", JSON.parse(lineage.replaceAll(`${dir}/`, "")));

  const NODE_OPTIONS = `--import=${pathToFileURL(join(import.meta.dirname, "die-in-commit.mjs")).href}`;
  const deaths = { "commit-moves": "/hive/half=1/part-", "commit-success": "/hive/_SUCCESS" };
  for (const [name, DIE_AT] of Object.entries(deaths)) {
    const { code } = await startRelease(dir, ["run", "sinks.yaml"], { NODE_OPTIONS, DIE_AT }).done;
    if (code !== null) throw new Error(`The run did not die at ${DIE_AT}.`);
    saveFolder(name, dir);
  }
}

export async function typed(): Promise<void> {
  const [finished, interrupted] = [jobFolder(), jobFolder()];
  await Promise.all([runRelease(finished, ["run", "typed.yaml"]), interrupt(interrupted, "typed")]);
  saveFolder("typed-finished", finished);
  saveFolder("typed", interrupted);
}

export async function serve(): Promise<void> {
  const dir = jobFolder();
  const { Consumer } = await releaseModule("runtime/index.ts");
  const consumer = new Consumer({ endpoint: join(dir, ".headrace/serve/serve.json"), rank: 0 });
  const had: number[] = [];
  const reading = async () => {
    for await (const batch of consumer) had.push(...Array.from(batch.getChild("id"), Number));
  };
  // It ends with the error that `close` gives.
  const read = reading().catch(() => {});
  await interrupt(dir, "serve");
  consumer.close();
  await read;
  writeFiles(dir, { "consumer/had.json": JSON.stringify(had) });
  saveFolder("serve", dir);
}
