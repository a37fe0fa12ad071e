import type { Edge } from "../../../protocol/plan.ts";
import { SourceExchange } from "../source/source.ts";

/** The stage reads a cache that this run fills. It is a source like any other, once the driver has committed the cache. */
export class CacheExchange extends SourceExchange {
  #isFilled = false;

  /** Every driver asks, even if the stage wants no more rows, since a full cache should outlive a failure further down. */
  onProducerDone(edge: Edge): void {
    this.#isFilled = true;
    this.job.emit({ kind: "prepareInput", edge });
  }

  override describeWait(): string {
    return this.#isFilled ? super.describeWait() : "Waiting for the cache to be filled.";
  }
}
