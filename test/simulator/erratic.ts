import assert from "node:assert/strict";
import { type Ledger, rejectsOf } from "../../runtime/scheduler/index.ts";
import { between, pick, seeded } from "./clock.ts";
import { randomScenario } from "./random-scenario.ts";
import { type Fault, type Habit, type Model, outputsOf, type Scenario, splitRow } from "./scenario.ts";
import type { World } from "./world.ts";

// Pipelines whose functions never do the same twice. No result is expected of them in advance. Instead each output
// remembers the call that made it, and the sinks must hold what exactly one call gave for each row.

const HABITS: Habit[] = ["reorders", "samples", "inventsIds", "failsAtRandom"];

export interface Birth {
  parent: number;
  /** All that the call gave for that row. */
  siblings: number[];
}

/** A tree of stages that drop no row, so that every row can be traced from the sinks. */
export function erraticScenario(seed: number, faults: Fault[]): Scenario {
  const scenario = randomScenario(seed, faults);
  const random = seeded(seed + 2);
  const stages = scenario.stages.map((model, id): Model => {
    const inputs = model.inputs.slice(0, 1);
    const isSink = !scenario.stages.some((other) => other.inputs[0] === id);
    const most = inputs.length === 0 ? between(random, 1, 20) : pick(random, [1, 1, 3]);
    const habits = isSink ? [] : HABITS.filter(() => random() < 0.3);
    const rowsOut = (row: number) => 1 + (row % most);
    return { ...model, inputs, limit: undefined, isBad: undefined, rowsOut, habits };
  });
  return { ...scenario, stages, isErratic: true };
}

/** What one call gives for a row, or nothing if it fails. */
export function erraticOutputs(world: World, stage: number, row: number): number[] | undefined {
  const model = world.scenario.stages[stage]!;
  const { random, births } = world;
  const has = (habit: Habit) => model.habits!.includes(habit);
  if (has("failsAtRandom") && random() < 0.1) return undefined;
  const count = model.inputs.length === 0 ? 1 : model.rowsOut!(row);
  const rowsOut = () => (has("samples") ? between(random, 1, count + 1) : count);
  const salt = has("inventsIds") || has("samples") ? between(random, 10, 2 ** 30) : stage;
  const siblings = outputsOf({ inputs: [], rowsOut }, salt, row);
  for (const output of siblings) births.set(output, { parent: row, siblings });
  return siblings;
}

/** The rows of a split, before the function that is fused with the read. */
export function rowsOfSplit(model: Model, stage: number, split: number): number[] {
  return outputsOf(model, -1 - stage, splitRow(split, 0));
}

export function skippedRows(ledger: Ledger, stage: number): number[] {
  return rejectsOf(ledger, stage).flatMap(({ letters }) =>
    letters.map((one) => Number("name" in one && one.name)),
  );
}

export function checkErraticResult({ scenario, plan, files, births }: World, ledger: Ledger): void {
  const sorted = (rows: number[]) => rows.toSorted((a, b) => a - b);
  const inputs: number[][] = [];
  for (const { id } of plan.stages.toReversed()) {
    const consumers = ledger.consumers[id]!;
    const model = scenario.stages[id]!;
    const written = ledger.stages[id]!.files.flatMap(({ url }) => files.get(url)!);
    const [output = sorted(written), ...others] = consumers.map((consumer) => inputs[consumer]!);
    for (const other of others) assert.deepEqual(other, output, "two branches got different rows");
    const calls = new Map(output.map((row) => [births.get(row)!.parent, births.get(row)!.siblings]));
    assert.deepEqual(sorted([...calls.values()].flat()), output, "a call's rows were lost or doubled");
    inputs[id] = sorted([...calls.keys(), ...skippedRows(ledger, id)]);
    assert.equal(new Set(inputs[id]).size, inputs[id].length, "a row was both written and skipped");
    if (model.inputs.length > 0) continue;
    const splits = Array.from({ length: model.splits! }, (_, split) => rowsOfSplit(model, id, split));
    assert.deepEqual(inputs[id], sorted(splits.flat()), "a source's rows were lost or doubled");
  }
}
