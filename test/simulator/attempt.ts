import assert from "node:assert/strict";
import type { AttemptFailure } from "../../runtime/protocol/messages.ts";
import type { Attempt, InputSlice, PartitionRef } from "../../runtime/protocol/work.ts";
import type { Event } from "../../runtime/scheduler/events.ts";
import { hash } from "./clock.ts";
import type { SimExecutor } from "./executor.ts";
import { type Model, outputsOf, splitRow } from "./scenario.ts";
import type { World } from "./world.ts";

export function locate(attempt: string, index: number): string {
  return `${attempt}-${index}`;
}

/** A worker running one attempt. `#work` yields the seconds that it computes, or "credit" to pause. */
export class SimAttempt {
  readonly spec: Attempt;
  isComputing = false;
  isLast = false;
  isOver = false;
  readonly #world: World;
  readonly #executor: SimExecutor;
  readonly #model: Model;
  readonly #epoch: number;
  #steps?: Generator<number | "credit">;
  #busySeconds = 0;
  /** When its inputs have arrived, and when its latest write lands. */
  readonly #fetchedAt: number;
  #writtenAt = 0;
  #writesLate = false;

  constructor(world: World, executor: SimExecutor, spec: Attempt) {
    this.#world = world;
    this.#executor = executor;
    this.spec = spec;
    this.#model = world.scenario.stages[spec.stage]!;
    this.#epoch = executor.driver!.epoch;
    this.#fetchedAt = world.clock.now + world.delay();
  }

  begin(): void {
    if (this.#steps) return;
    this.#steps = this.#work();
    this.#world.clock.at(Math.max(this.#world.clock.now, this.#fetchedAt), () => this.#advance());
  }

  onCredit(): void {
    this.#advance();
  }

  kill(writesLate: boolean): void {
    this.isOver = true;
    this.#writesLate = writesLate;
  }

  fail(failure: AttemptFailure): void {
    this.#end({ kind: "failed", attempt: this.spec.id, failure });
  }

  #end(event: Event): void {
    if (this.isOver) return;
    this.isOver = true;
    this.#report(event);
    this.#executor.moveOn(this);
  }

  #report(event: Event): void {
    this.#executor.report(event);
    if (this.#world.strikes("duplicateReport", 0.02)) this.#executor.report(event);
  }

  #advance(): void {
    if (this.isOver) return;
    const { value } = this.#steps!.next();
    this.isComputing = typeof value === "number" && !this.isLast;
    if (typeof value !== "number") return;
    if (this.isComputing) this.#executor.checkSlots();
    this.#busySeconds += value;
    this.#world.clock.after(value, () => this.#advance());
  }

  *#work(): Generator<number | "credit"> {
    const { spec } = this;
    const { plan, partitions, files, counts, clock, checks } = this.#world;
    const lost = [...spec.inputs.keys()].filter((at) => !this.#read(spec.inputs[at]!));
    if (spec.rebuild.length > 0) counts.replays++;
    if (lost.length > 0) return this.fail({ type: "inputLost", inputs: lost });
    const input = spec.split
      ? [splitRow(spec.split.part as number, spec.epoch)]
      : spec.inputs.flatMap(({ location, from, to }) => partitions.get(location)!.rows.slice(from, to));
    if (checks) counts.attemptRows[spec.stage]!.push(input.length);
    if (this.#model.serve) yield* this.#executor.hubFor(spec).serve(this, input);
    this.#reportBadRows(input);

    const output = input.flatMap((row) => outputsOf(this.#model, spec.stage, row));
    const { seconds = 0, secondsPerOutput = 0, batchRows = 1 } = this.#model;
    const inputSeconds = seconds * Math.ceil(input.length / batchRows);
    const isSink = plan.stages[spec.stage]!.consumers.length === 0;
    // A source takes its time before its first row; other stages give rows as they go.
    if (spec.split || isSink || output.length === 0) yield inputSeconds;
    const perRow = secondsPerOutput + (spec.split ? 0 : inputSeconds / output.length);
    if (!isSink) yield* this.#publish(output, perRow);
    yield Math.max(0, this.#writtenAt - clock.now);

    const hasFile = isSink || this.#model.limit !== undefined;
    if (hasFile && checks) files.set(spec.id, isSink ? output : input);
    const step = { rowsIn: input.length, rowsOut: output.length, retries: 0, computeSeconds: 0 };
    const times = { fetchSeconds: 0, publishSeconds: 0, pausedSeconds: 0, busySeconds: this.#busySeconds };
    this.#end({
      kind: "finished",
      attempt: spec.id,
      usage: { steps: [step], bytesIn: 0, ...times },
      files: hasFile && checks ? [{ url: spec.id, rows: output.length, bytes: 0, schema: [] }] : [],
    });
  }

  /** It asks the holder that it was told of, and then storage. */
  #read({ location, holder }: InputSlice): boolean {
    const stored = this.#world.partitions.get(location);
    if (!stored || (stored.holder && stored.holder !== holder)) return false;
    this.#world.counts.reads[
      !stored.holder ? "storage" : holder === this.#executor.name ? "local" : "remote"
    ]++;
    return true;
  }

  #reportBadRows(input: number[]): void {
    const { isBad } = this.#model;
    const known = new Set(this.spec.skipped.map(({ key }) => key));
    const rows = (isBad ? input.filter(isBad) : [])
      .filter((row) => !known.has(String(row)))
      .map((row) => ({ stage: `s${this.spec.stage}`, key: String(row), source: "", row, error: "bad" }));
    if (rows.length > 0) this.#report({ kind: "skipped", attempt: this.spec.id, rows });
  }

  *#publish(output: number[], secondsPerRow: number): Generator<number | "credit"> {
    const { id, recorded, rebuild, ending } = this.spec;
    const { deterministic = true } = this.#model;
    assert(deterministic || recorded.length === 0, "a stage that is not deterministic was replayed");
    let at = 0;
    for (let index = 0; at < output.length && (ending === "continue" || index < recorded.length); index++) {
      const rows = output.slice(at, at + (recorded[index]?.rows ?? this.#cut(output, at)));
      const ref = this.#refOf(rows, index);
      at += rows.length;
      yield secondsPerRow * rows.length;
      if (index < recorded.length)
        assert.equal(ref.digest, recorded[index]!.digest, "a replay gave other rows");
      else if (deterministic) {
        this.isLast = at === output.length;
        this.isComputing = false;
        this.#executor.report({ kind: "needCredit", attempt: id, bytes: ref.bytes, last: this.isLast });
        if (this.isLast) this.#executor.moveOn(this);
        yield "credit";
      }
      if (index >= recorded.length || rebuild.includes(index)) this.#write(rows, index, ref);
    }
    assert(ending !== "expectEnd" || at === output.length, "a replay was told to expect the end too early");
  }

  /** Like a worker, it also cuts when its output has lingered, which depends on timing. */
  #cut(output: number[], from: number): number {
    const { bytes, alignRows, rows: most = Infinity } = this.spec.cut;
    const lingers = this.#world.scenario.faults.length > 0 && this.#world.random() < 0.2;
    const sizeOf = (at: number) => this.#model.rowBytes?.(output[at]!) ?? 1;
    let [rows, size] = [1, sizeOf(from)];
    while (
      from + rows < output.length &&
      rows < (lingers ? 3 : most) &&
      size + sizeOf(from + rows) <= bytes
    ) {
      size += sizeOf(from + rows++);
    }
    return rows > alignRows ? rows - (rows % alignRows) : rows;
  }

  #refOf(rows: number[], index: number): PartitionRef {
    const bytes = rows.reduce((total, row) => total + (this.#model.rowBytes?.(row) ?? 1), 0);
    const digest = String(rows.reduce((mixed, row) => hash(mixed, row), 0));
    return { location: locate(this.spec.id, index), rows: rows.length, bytes, digest, rowsDigest: digest };
  }

  #write(rows: number[], index: number, partition: PartitionRef): void {
    const { clock, partitions, counts } = this.#world;
    this.#writtenAt = Math.max(this.#writtenAt, clock.now + this.#world.delay());
    const stored = { stage: this.spec.stage, rows, bytes: partition.bytes };
    clock.at(this.#writtenAt, () => {
      if (this.#writesLate) partitions.set(partition.location, stored);
      if (this.isOver) return;
      const isHeld = this.#model.deterministic !== false && this.#executor.holder.takes(partition.bytes);
      const holder = isHeld ? this.#executor.name : undefined;
      const held = { task: this.spec.task, index, ref: partition };
      partitions.set(partition.location, { ...stored, epoch: this.#epoch, holder, held });
      counts.partitions++;
      this.#report({ kind: "published", attempt: this.spec.id, index, partition, schema: [], holder });
    });
    // Rounding must not let the attempt finish before its last write lands.
    this.#writtenAt += 1e-9;
  }
}
