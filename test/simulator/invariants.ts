import assert from "node:assert/strict";
import { sumOf } from "../../runtime/scheduler/collections.ts";
import { isUnwanted, type Ledger } from "../../runtime/scheduler/ledger.ts";
import { hasAllEpochs } from "../../runtime/scheduler/serving.ts";
import { hasWork, type State } from "../../runtime/scheduler/state.ts";
import { checkErraticResult, skippedRows } from "./erratic.ts";
import { outputsOf, splitRow } from "./scenario.ts";
import { checkEpoch } from "./serve/guarantees.ts";
import type { World } from "./world.ts";

/** What must hold after every event. Executors check their own slots. */
export function checkInvariants(world: World, { state, epoch }: { state: State; epoch: number }): void {
  checkCap(world, epoch);
  if (state.over) return;
  checkAccounts(state);
  checkObjectStores(state);
  if (state.awaited.size > 0) return;
  for (const stage of state.stages)
    assert(stage.done || stage.waiting || state.rescuing, "a stage waits for no reason");
  if (state.movingRunners > 0 || state.buffer.deleting > 0) return;
  const awaitsListing = state.stages.some(
    ({ producers, book, done }) => producers.length === 0 && !book.listed && !done,
  );
  const awaitsExecutor = state.stages.some((stage) => stage.capacity === 0 && hasWork(state, stage));
  // A server that has absorbed all its tasks wants another, unless there is none left to give it.
  const awaitsConsumers = state.stages.some((one) => one.serving && one.runs.size > 0 && hasAllEpochs(one));
  assert(awaitsListing || awaitsExecutor || awaitsConsumers, "nothing can advance");
}

/** Measured in storage, not in the scheduler's accounts. Only single rows above a partition's size may pass the cap. */
function checkCap({ plan, partitions, counts }: World, epoch: number): void {
  let [total, oversize] = [0, 0];
  for (const { stage, rows, bytes, epoch: owner } of partitions.values()) {
    if (owner !== epoch || !plan.stages[stage]!.deterministic) continue;
    total += bytes;
    if (bytes > plan.partitionSize && rows.length === 1) oversize += bytes;
  }
  counts.peakBytes = Math.max(counts.peakBytes, total);
  assert(
    plan.policy === "staged" || total - oversize <= plan.bufferLimit,
    `${total} bytes are stored, above the cap`,
  );
}

function checkAccounts({ stages, copies }: State): void {
  const stored = stages.map(() => 0);
  for (const [{ stage }, { ref }] of copies) stored[stage]! += ref.bytes;
  for (const { id, spec, runs, buffered, deleting, runners } of stages) {
    const granted = sumOf(runs, ({ grants }) => sumOf(grants, ({ bytes }) => bytes));
    const withheld = sumOf(runs, (run) => sumOf(run.withheld, ({ ref }) => ref.bytes));
    if (spec.deterministic)
      assert.equal(buffered, stored[id]! + granted + withheld + deleting, "the buffer's accounts are wrong");
    const kept = sumOf(runners, ({ phase }) => Number(phase !== "stopping"));
    assert(kept <= (spec.instances?.max ?? Infinity), "a stage has too many instances");
  }
}

function checkObjectStores({ copies, executors, stages }: State): void {
  const held = [...copies].filter(([, { owner }]) => owner);
  for (const [partition, { owner, ref }] of held) {
    assert(executors.get(owner!.name) === owner, "a partition is with an executor that has gone");
    assert(owner!.leaving !== "surplus", "an executor is surplus while it holds a partition");
    assert(owner!.held.get(ref.location) === partition && stages[partition.stage]!.spec.deterministic);
  }
  assert.equal(
    sumOf(executors.values(), (one) => one.held.size),
    held.length,
  );
}

/** A stage's further instance never takes the last GPU share in which another stage's first would have fitted. */
export function checkReservation(
  { instances, stages, executors, policy, rescuing }: State,
  id: string,
): void {
  const runner = instances.get(id);
  if (!runner || runner.stage.runners.size < 2 || !policy.capped || rescuing || executors.size > 1) return;
  const unplaced = stages.filter(({ needs, done, runners }) => needs.holds && !done && runners.size === 0);
  const { stage, executor, gpus } = runner;
  const [other] = unplaced;
  const holders = stages.filter(({ needs }) => needs.holds);
  if (holders.length !== 2 || !other || !executor.hosts.has(other) || other.needs.gpu === 0) return;
  const fitsIn = (devices: number[]) =>
    devices.filter((free) => free >= Math.min(1000, other.needs.gpu)).length >= other.needs.gpu / 1000;
  const without = executor.devices.map(
    (free, at) => free + (gpus.includes(at) ? Math.min(1000, stage.needs.gpu) : 0),
  );
  assert(
    fitsIn(executor.devices) || !fitsIn(without),
    `an instance of ${stage.spec.name} took the place of ${other.spec.name}'s first`,
  );
}

/** Each row reached each sink once, and each bad row was noted once. */
export function checkResult(world: World, ledger: Ledger): void {
  if (world.scenario.isErratic) checkErraticResult(world, ledger);
  else
    for (let epoch = 0; epoch < (world.serving?.spec.epochs ?? 1); epoch++) checkRows(world, ledger, epoch);
  assert.equal(ledger.tasks.size, 0, "lineage outlived the job");
}

function checkRows({ scenario, plan, files, serving }: World, ledger: Ledger, epoch: number): void {
  const isAbandoned = serving?.consumers.every((one) => one.epoch <= epoch);
  const sorted = (rows: number[]) => rows.toSorted((a, b) => a - b);
  const expected: number[][] = [];
  for (const [id, model] of scenario.stages.entries()) {
    const book = ledger.books[id]!;
    const { epochs = 1 } = model.serve ?? plan.stages[id]!;
    if (epoch >= epochs) continue;
    const written = book.files
      .filter(({ url }) => (serving?.attempts.get(url)!.epoch ?? 0) === epoch)
      .flatMap(({ url }) => files.get(url)!);
    let input =
      model.inputs.length > 0
        ? model.inputs.flatMap((from) => expected[from]!)
        : Array.from({ length: model.splits! }, (_, split) => splitRow(split, epoch));
    if (model.limit !== undefined && !(isAbandoned && isUnwanted(ledger, plan.stages[id]!))) {
      const offered = new Set(input);
      assert.equal(
        written.length,
        Math.min(model.limit, input.length),
        "a limit passed the wrong number of rows",
      );
      assert(
        written.every((row) => offered.delete(row)),
        "a limit passed a row twice",
      );
      input = written;
    }
    expected[id] = input.flatMap((row) => outputsOf(model, id, row));
    if (model.serve) checkEpoch(serving!, epoch, input);
    else if (plan.stages[id]!.consumers.length === 0)
      assert.deepEqual(sorted(written), sorted(expected[id]!), "a sink's rows are wrong");
    // The ledger says only of the last epoch whether a limit cut it short.
    if (book.closed || !model.isBad || epoch < epochs - 1) continue;
    const own = new Set(input);
    const skipped = skippedRows(ledger, id).filter((row) => epochs === 1 || own.has(row));
    assert.deepEqual(sorted(skipped), sorted(input.filter(model.isBad)));
  }
}
