import type { DriverMessage } from "../../protocol/messages.ts";
import type { Garbage } from "../../scheduler/index.ts";

/** Called once these objects are in no executor's memory. Those at `stored` must still be deleted from storage. */
type OnFreed = (objects: Garbage[], stored: string[]) => void;

/** Deletes partitions from the executors that hold them. A silent executor holds up only its own. */
export class Releases {
  readonly #send: (executor: string, message: DriverMessage) => boolean;
  readonly #onFreed: OnFreed;
  readonly #open = new Map<number, { executor: string; objects: Garbage[] }>();
  #requests = 0;

  /** `send` is false if the executor is not connected. */
  constructor(send: (executor: string, message: DriverMessage) => boolean, onFreed: OnFreed) {
    this.#send = send;
    this.#onFreed = onFreed;
  }

  /** Asks each connected owner to release its objects, and returns the rest. */
  ask(garbage: Garbage[]): Garbage[] {
    const byOwner = new Map<string | undefined, Garbage[]>();
    for (const object of garbage) {
      if (!byOwner.get(object.owner)?.push(object)) byOwner.set(object.owner, [object]);
    }
    return [...byOwner].flatMap(([executor, objects]) => {
      const [request, locations] = [this.#requests++, objects.map(({ location }) => location)];
      if (executor === undefined || !this.#send(executor, { kind: "release", request, locations }))
        return objects;
      this.#open.set(request, { executor, objects });
      return [];
    });
  }

  /** `stored` names those that it has spilled. Without it, any of them may be in storage. */
  onReleased(executor: string, request: number, stored?: string[]): void {
    const open = this.#open.get(request);
    if (open?.executor !== executor) return;
    this.#open.delete(request);
    // An executor cannot have the driver delete anything else.
    const named = stored && new Set(stored);
    const spilled = open.objects.map(({ location }) => location).filter((url) => named?.has(url) ?? true);
    this.#onFreed(open.objects, spilled);
  }

  onLost(executor: string): void {
    for (const request of this.#open.keys()) this.onReleased(executor, request);
  }
}
