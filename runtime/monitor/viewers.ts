import type { ServerResponse } from "node:http";
import type { PageState } from "./page-state.ts";

export const MAX_VIEWERS = 32;

/** The open pages. States are pushed to them, so that they see the end of a job whose driver then exits. */
export class Viewers {
  readonly #responses = new Set<ServerResponse>();

  get size(): number {
    return this.#responses.size;
  }

  add(response: ServerResponse, state: PageState): void {
    this.#responses.add(response);
    response.on("close", () => this.#responses.delete(response));
    send(response, eventOf(state), state.last);
  }

  broadcast(state: PageState): void {
    const event = eventOf(state);
    for (const response of this.#responses) send(response, event, state.last);
  }

  close(): void {
    for (const response of this.#responses) response.end();
    this.#responses.clear();
  }
}

function eventOf(state: PageState): string {
  return `data: ${JSON.stringify(state)}\n\n`;
}

function send(response: ServerResponse, event: string, last: boolean): void {
  if (response.writableEnded) return;
  if (last) response.end(event);
  // Each state is whole, so a slow reader misses some instead of having them pile up here.
  else if (!response.writableNeedDrain) response.write(event);
}
