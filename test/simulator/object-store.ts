import type { DriverMessage, Inventory } from "../../runtime/protocol/messages.ts";
import { sumOf } from "../../runtime/support/iterables.ts";
import type { SimExecutor } from "./executor.ts";
import type { StoredPartition, World } from "./world.ts";

/** An executor's memory under the direct transport. Its partitions are those of the world's that name it. */
export class SimObjectStore {
  readonly #world: World;
  readonly #executor: SimExecutor;
  #takesMore: boolean;

  constructor(world: World, executor: SimExecutor) {
    this.#world = world;
    this.#executor = executor;
    this.#takesMore = world.plan.transport === "direct";
  }

  get partitions(): [string, StoredPartition][] {
    return [...this.#world.partitions].filter(([, { objectStore }]) => objectStore === this.#executor.name);
  }

  get inventory(): Inventory {
    return { address: this.#executor.name, partitions: this.partitions.map(([, { held }]) => held!) };
  }

  takes(bytes: number): boolean {
    const { memoryLimit = Infinity } = this.#world.plan;
    return this.#takesMore && sumOf(this.partitions, ([, one]) => one.bytes) + bytes <= memoryLimit;
  }

  release({ locations, request }: DriverMessage & { kind: "release" }): void {
    const { partitions } = this.#world;
    const isHere = (location: string) => partitions.get(location)?.objectStore === this.#executor.name;
    const stored = locations.filter((location) => !(isHere(location) && partitions.delete(location)));
    if (request !== undefined) this.#executor.report({ kind: "released", request, stored });
  }

  spill(forGood: boolean): void {
    const { clock, partitions } = this.#world;
    this.#takesMore &&= !forGood;
    for (const [location, stored] of this.partitions) {
      clock.after(this.#world.delay(), () => {
        if (partitions.get(location) !== stored || !stored.objectStore) return;
        stored.objectStore = undefined;
        this.#executor.report({ kind: "spilled", name: this.#executor.name, location });
      });
    }
  }

  /** No driver accounts for them until one adopts them. */
  disown(): void {
    for (const [, stored] of this.partitions) stored.generation = undefined;
  }

  die(): void {
    for (const [location] of this.partitions) this.#world.partitions.delete(location);
  }
}
