import { appendFileSync, closeSync, openSync } from "node:fs";
import { InvalidJobError, messageOf } from "../support/errors.ts";
import type { TraceEvent } from "./trace.ts";

/** A JSON array that is written as it grows. The format allows a missing `]`, so a killed run's trace opens. */
export class TraceFile {
  readonly #path: string;
  readonly #warn: (message: string) => void;
  #descriptor: number | undefined;
  #unwritten = "[";
  #separator = "\n";

  constructor(path: string, warn: (message: string) => void) {
    this.#path = path;
    this.#warn = warn;
    try {
      this.#descriptor = openSync(path, "w");
    } catch (error) {
      const message = `Cannot write the trace: ${messageOf(error)}. Give --trace a file in a writable folder.`;
      throw new InvalidJobError("TraceUnwritable", message, { cause: error });
    }
  }

  add(event: TraceEvent): void {
    if (this.#descriptor === undefined) return;
    this.#unwritten += this.#separator + JSON.stringify(event);
    this.#separator = ",\n";
  }

  flush(): void {
    if (this.#descriptor === undefined || this.#unwritten === "") return;
    try {
      appendFileSync(this.#descriptor, this.#unwritten);
    } catch (error) {
      this.#warn(`The trace ${this.#path} ends here, but the job goes on: ${messageOf(error)}`);
      this.#release();
    }
    this.#unwritten = "";
  }

  close(): void {
    this.#unwritten += "\n]\n";
    this.flush();
    this.#release();
  }

  #release(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }
}
