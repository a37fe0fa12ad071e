import { expect, test } from "vitest";
import { toTable } from "../../data/convert/table.ts";
import type { ServeSpec } from "../../spec/schema/serve.ts";
import { mix, permute } from "../../support/hash.ts";
import { keepReceipt, type Progress } from "../protocol.ts";
import type { Batch } from "./consumer-state.ts";
import { SplitCoordinator } from "./split-coordinator.ts";

interface Task {
  id: number;
  epoch: number;
  /** None for the end of an epoch. */
  ids: number[];
}

interface Rank {
  progress?: Progress;
  inbox: Batch[];
  isJoined: boolean;
  /** The ids of each batch, by epoch. */
  got: number[][][];
  leftovers: number[];
  steps: number;
}

/** The engine, a server and its consumers, taking turns at random. */
class World {
  readonly ranks: Rank[];
  serversLost = 0;
  readonly #spec: ServeSpec;
  readonly #draw: (below: number) => number;
  /** Not yet done for good. The server has been given the first `#given`. */
  #open: Task[] = [];
  #given = 0;
  #left = new Map<number, number>();
  #coordinator: SplitCoordinator;

  constructor(spec: ServeSpec, rows: number, draw: (below: number) => number) {
    this.#spec = spec;
    this.#draw = draw;
    for (let epoch = 0; epoch < spec.epochs; epoch++) {
      const ids = [...Array(rows).keys()];
      while (ids.length > 0)
        this.#open.push({ id: this.#open.length, epoch, ids: ids.splice(0, 1 + draw(30)) });
      this.#open.push({ id: this.#open.length, epoch, ids: [] });
    }
    this.ranks = Array.from({ length: spec.consumers }, () => {
      const got = Array.from({ length: spec.epochs }, () => []);
      return { inbox: [], isJoined: false, got, leftovers: [], steps: 0 };
    });
    this.#coordinator = this.#newCoordinator(false);
  }

  get isOver(): boolean {
    return this.#open.length === 0;
  }

  turn(): void {
    const rank = this.#draw(this.ranks.length + 2);
    if (rank < this.ranks.length) this.#consume(rank);
    else if (rank === this.ranks.length) this.#giveTask();
    else this.#commit();
    this.#coordinator.assign();
    for (const [at, consumer] of this.#coordinator.consumers.entries()) {
      const rank = this.ranks[at]!;
      if (!rank.isJoined || !this.#coordinator.isOpen) continue;
      rank.progress ??= { place: consumer.place, receipts: [...consumer.receipts] };
      for (let batch = consumer.nextToSend(); batch; batch = consumer.nextToSend()) rank.inbox.push(batch);
    }
  }

  loseServer(): void {
    this.serversLost++;
    this.#given = 0;
    this.#left = new Map();
    this.#coordinator = this.#newCoordinator(true);
    for (const rank of this.ranks.keys()) this.disconnect(rank);
  }

  disconnect(rank: number): void {
    Object.assign(this.ranks[rank]!, { inbox: [], isJoined: false });
    this.#coordinator.consumers[rank]!.window = 0;
  }

  restartConsumers(): void {
    for (const [at, rank] of this.ranks.entries()) {
      this.disconnect(at);
      Object.assign(rank, { progress: undefined, steps: 0 });
    }
  }

  #newCoordinator(isRecovering: boolean): SplitCoordinator {
    const onRetired = (task: number, rows: number) =>
      this.#left.set(task, (this.#left.get(task) ?? 0) - rows);
    const firstEpoch = this.#open[0]!.epoch;
    const sizes = { readyBytes: 100, maxLeadBytes: 100 };
    const coordinator = new SplitCoordinator({
      ...this.#spec,
      ...sizes,
      stage: "feed",
      firstEpoch,
      isRecovering,
      onRetired,
    });
    coordinator.assign();
    return coordinator;
  }

  #giveTask(): void {
    const task = this.#open[this.#given];
    if (!task || !this.#coordinator.isOpen || (this.#given > 0 && !this.#coordinator.needsInput)) return;
    this.#given++;
    this.#coordinator.oldestTask = this.#open[0]!.id;
    if (task.ids.length === 0) return this.#coordinator.endEpoch(task.id, task.epoch);
    this.#left.set(task.id, task.ids.length);
    const keys = new Uint32Array(2 * task.ids.length).map(() => this.#draw(2 ** 32));
    this.#coordinator.add(
      task.id,
      task.epoch,
      toTable({ id: Int32Array.from(task.ids) }, { stage: "ids" }),
      keys,
    );
  }

  /** Tasks end for good some time after the server has finished them. */
  #commit(): void {
    const before = this.#open.length;
    this.#open = this.#open.filter(({ id }) => this.#left.get(id) !== 0);
    this.#given -= before - this.#open.length;
  }

  #consume(at: number): void {
    const [rank, consumer] = [this.ranks[at]!, this.#coordinator.consumers[at]!];
    if (!rank.isJoined) {
      rank.isJoined = true;
      return this.#coordinator.join(consumer, 1 + this.#draw(3), structuredClone(rank.progress));
    }
    const isInAllReduce = this.#spec.equal && this.ranks.some(({ steps }) => steps < rank.steps);
    if (!rank.progress || isInAllReduce) return;
    consumer.ack(rank.progress.place);
    const batch = rank.inbox.shift();
    if (!batch) return;
    rank.progress.place = batch.place;
    keepReceipt(rank.progress.receipts, batch.receipt, this.#coordinator.oldestTask);
    if ("leftoverRows" in batch) return void rank.leftovers.push(batch.leftoverRows);
    rank.got[batch.place.epoch]!.push([...batch.table.getChild("id")!] as number[]);
    rank.steps++;
  }
}

function play(seed: number, fault: (world: World, draw: (below: number) => number) => void) {
  let draws = 0;
  const draw = (below: number) => mix(seed, draws++) % below;
  const spec: ServeSpec = {
    consumers: 1 + draw(4),
    equal: draw(2) === 0,
    batchSize: 1 + draw(12),
    epochs: 1 + draw(3),
    shuffle: draw(2) === 0 ? { bufferRows: 1 + draw(80), seed } : undefined,
  };
  const rows = draw(120);
  const world = new World(spec, rows, draw);
  for (let turn = 0; !world.isOver && turn < 50_000; turn++) {
    if (turn < 1000 && draw(40) === 0) fault(world, draw);
    world.turn();
  }
  expect(world.isOver, `seed ${seed} hangs`).toBe(true);
  const epochs = Array.from({ length: spec.epochs }, (_, epoch) => world.ranks.map(({ got }) => got[epoch]!));
  return { spec, rows, world, epochs, leftover: spec.equal ? rows % spec.consumers : 0 };
}

test("each row is assigned once, and shares stay equal, through lost servers and connections", () => {
  let serversLost = 0;
  for (let seed = 0; seed < 100; seed++) {
    const { spec, rows, world, epochs, leftover } = play(seed, (one, draw) =>
      draw(2) === 0 ? one.loseServer() : one.disconnect(draw(one.ranks.length)),
    );
    serversLost += world.serversLost;
    for (const shares of epochs) {
      const ids = shares.flat(2);
      expect([ids.length, new Set(ids).size], `seed ${seed}`).toEqual([rows - leftover, rows - leftover]);
      const sizes = shares.map((share) => share.map(({ length }) => length));
      expect(sizes.flatMap((own) => own.slice(0, -1)).every((size) => size === spec.batchSize)).toBe(true);
      if (spec.equal) expect(new Set(sizes.map(String)).size, `seed ${seed}`).toBe(1);
    }
    for (const { leftovers } of world.ranks)
      expect(leftovers, `seed ${seed}`).toEqual(epochs.map(() => leftover));
  }
  expect(serversLost).toBeGreaterThan(100);
});

test("ranks that restart together, with or without the server, lose no row and do not hang", () => {
  for (let seed = 0; seed < 100; seed++) {
    const { spec, rows, epochs } = play(seed, (world, draw) => {
      world.restartConsumers();
      if (draw(3) === 0) world.loseServer();
    });
    // Rows that are served twice change what is left over.
    const slack = spec.equal ? spec.consumers - 1 : 0;
    for (const shares of epochs)
      expect(new Set(shares.flat(2)).size, `seed ${seed}`).toBeGreaterThanOrEqual(rows - slack);
  }
});

test.each([1, 2, 7, 16, 17, 1000])("the order of %i splits is a permutation", (size) => {
  const order = Array.from({ length: size }, (_, turn) => permute(turn, size, 5));
  expect(order.toSorted((a, b) => a - b)).toEqual([...order.keys()]);
});

test.each([
  { when: "has ended the epoch", steps: [1, 7] },
  { when: "has ended the epoch, and a third has not", steps: [1, 7, 5] },
])("a rank that restarts with the server loses no row when another $when", ({ steps }) => {
  const ids = Int32Array.from({ length: 6 * steps.length }, (_, id) => id);
  const had = new Set<number>();
  const serve = (progress: (Progress | undefined)[], most: number[]) => {
    const coordinator = new SplitCoordinator({
      consumers: steps.length,
      equal: true,
      batchSize: 1,
      epochs: 1,
      stage: "feed",
      firstEpoch: 0,
      isRecovering: progress.length > 0,
      readyBytes: 1000,
      maxLeadBytes: 1000,
      onRetired() {},
    });
    for (const consumer of coordinator.consumers) coordinator.join(consumer, 1, progress[consumer.rank]);
    coordinator.assign();
    coordinator.add(0, 0, toTable({ id: ids }, { stage: "ids" }));
    coordinator.endEpoch(1, 0);
    const receipts = steps.map((): Progress["receipts"] => []);
    for (let step = 0; step < 20; step++) {
      coordinator.assign();
      for (const consumer of coordinator.consumers.filter(({ rank }) => step < most[rank]!)) {
        const batch = consumer.nextToSend();
        if (!batch) continue;
        if ("table" in batch) had.add(batch.table.getChild("id")!.get(0) as number);
        receipts[consumer.rank]!.push(batch.receipt);
        consumer.ack(batch.place);
      }
    }
    return coordinator.consumers.map(({ rank, place }) => ({ place, receipts: receipts[rank]! }));
  };
  serve(
    [undefined, ...serve([], steps).slice(1)],
    steps.map(() => Infinity),
  );
  expect(ids.length - had.size).toBeLessThan(steps.length);
});
