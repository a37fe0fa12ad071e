import type { Attempt } from "../../../runtime/protocol/work.ts";
import type { Departure } from "../../../runtime/serve/server/final-progress.ts";
import type { ServeSpec } from "../../../runtime/spec/schema/serve.ts";
import type { World } from "../world.ts";
import { type ConsumerModel, SimConsumer } from "./consumer.ts";
import type { SimHub } from "./server.ts";

export interface ServeModel extends Omit<ServeSpec, "consumers"> {
  consumers: ConsumerModel[];
}

export function serveSpecOf(model: ServeModel): ServeSpec {
  return { ...model, consumers: model.consumers.length };
}

/** The parts of a job with a `serve` stage that outlive its hubs and drivers. */
export class Serving {
  readonly spec: ServeSpec;
  readonly consumers: SimConsumer[];
  /** Every hub that there has been. Its place here is its port. */
  readonly hubs: SimHub[] = [];
  /** In storage, by rank. */
  readonly departures = new Map<number, Departure>();
  /** Of all stages, in the order of their starts. */
  readonly attempts = new Map<string, Attempt>();
  #announced?: { port: number; isAlive: () => boolean };

  constructor(world: World, model: ServeModel) {
    this.spec = serveSpecOf(model);
    this.consumers = model.consumers.map((one, rank) => new SimConsumer(world, rank, one, model.epochs));
  }

  announce(port: number, isAlive: () => boolean): void {
    if (isAlive()) this.#announced = { port, isAlive };
  }

  /** What the driver tells a consumer that asks for the hub. */
  locate(): SimHub | undefined {
    return this.#announced?.isAlive() ? this.hubs[this.#announced.port] : undefined;
  }
}
