import type { World } from "./world.ts";

/** One direction of a connection: messages are delayed, but stay in order. */
export function pipe<T>(world: World, deliver: (message: T) => void): (message: T) => void {
  let latest = 0;
  return (message) => {
    latest = Math.max(latest, world.clock.now + world.delay());
    world.clock.at(latest, () => deliver(message));
  };
}

/** The driver's end of a connection, which can hold messages back. */
export class SimLink<T> {
  readonly #send: (message: T) => void;
  /** The messages behind each hold, oldest first. */
  readonly #held: T[][] = [];

  constructor(send: (message: T) => void) {
    this.#send = send;
  }

  send(message: T): void {
    if (this.#held.length > 0) this.#held.at(-1)!.push(message);
    else this.#send(message);
  }

  /** Later messages wait for a matching call of `release`. */
  hold(): void {
    this.#held.push([]);
  }

  release(): void {
    for (const message of this.#held.shift()!) this.#send(message);
  }
}
