import type { Attempt } from "../../../runtime/protocol/work.ts";
import type { FinalProgress } from "../../../runtime/serve/server/final-progress.ts";
import type { ServeSpec } from "../../../runtime/spec/schema/serve.ts";
import type { World } from "../world.ts";
import { type ConsumerModel, SimConsumer } from "./consumer.ts";
import type { SimServer } from "./server.ts";

export interface ServeModel extends Omit<ServeSpec, "consumers"> {
  consumers: ConsumerModel[];
}

export function serveSpecOf(model: ServeModel): ServeSpec {
  return { ...model, consumers: model.consumers.length };
}

/** The parts of a job with a `serve` stage that outlive its servers and drivers. */
export class Serving {
  readonly spec: ServeSpec;
  readonly consumers: SimConsumer[];
  /** Every server that there has been. Its place here is its port. */
  readonly servers: SimServer[] = [];
  /** In storage, by rank. */
  readonly finalProgress = new Map<number, FinalProgress>();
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

  /** What the driver tells a consumer that asks for the server. */
  locate(): SimServer | undefined {
    return this.#announced?.isAlive() ? this.servers[this.#announced.port] : undefined;
  }
}
