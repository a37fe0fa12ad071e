import type { WebSocket } from "ws";
import type { DriverMessage } from "../../protocol/messages.ts";
import { MiB } from "../../support/units.ts";

/** Keeps a frame of several messages far below `MAX_FRAME_BYTES`: each may list a split's many files. */
const SHARED_FRAME_CHARS = 4 * MiB;

/** The sending half of an executor's connection. Messages of one turn of the event loop share a frame. */
export class Link {
  readonly #socket: WebSocket;
  #outbox: DriverMessage[] = [];
  /** While set, later frames queue behind it. */
  #gate?: Promise<unknown>;

  constructor(socket: WebSocket) {
    this.#socket = socket;
  }

  send(message: DriverMessage): void {
    if (this.#outbox.push(message) === 1) process.nextTick(() => this.#flush());
  }

  /** Keeps back all that is sent from now on until `ready` resolves, and for good if it rejects. */
  holdUntil(ready: Promise<unknown>): void {
    this.#flush();
    this.#setGate(Promise.all([this.#gate, ready]));
  }

  /** Overtakes what is held back, so that a slow journal does not look like a dead driver. */
  sendNow(message: DriverMessage): void {
    this.#socket.send(JSON.stringify([message]));
  }

  #flush(): void {
    for (const frame of framesOf(this.#outbox.splice(0))) {
      if (this.#gate) this.#setGate(this.#gate.then(() => this.#socket.send(frame)));
      else this.#socket.send(frame);
    }
  }

  #setGate(gate: Promise<unknown>): void {
    this.#gate = gate;
    gate.then(
      () => this.#gate === gate && (this.#gate = undefined),
      () => {},
    );
  }
}

export function* framesOf(messages: DriverMessage[]): Generator<string> {
  let frame = "";
  for (const message of messages) {
    const text = JSON.stringify(message);
    if (frame && frame.length + text.length > SHARED_FRAME_CHARS) {
      yield `[${frame}]`;
      frame = "";
    }
    frame += frame ? `,${text}` : text;
  }
  if (frame) yield `[${frame}]`;
}
