import { truncate } from "./errors.ts";
import { count } from "./units.ts";

const MAX_EXAMPLES = 3;
const MAX_EXAMPLE_CHARS = 200;

/** Something that was left out or changed, but does not stop the job. */
export interface Warning {
  stage: string;
  /** A warning reads as `count`, `unit` and then `message`: "3 texts" "cut to 512 tokens. Raise …" */
  count: number;
  unit: string;
  /** The same for every occurrence, since those with one message are added up. */
  message: string;
  examples?: string[];
  /** Set when the warning is that rows lack this column. A `count` of 0 reports a row that has it, which withdraws the warning permanently. */
  column?: string;
}

/** Totals by stage and kind. Messages hold nothing from the data, so the kinds are few. */
export class Warnings {
  readonly #totals = new Map<string, Warning>();

  /** Gives the total of the warning's kind. */
  add(warning: Warning): Warning {
    const { stage, unit, message, column } = warning;
    const key = `${stage}\n${unit}\n${column ?? message}`;
    let total = this.#totals.get(key);
    if (!total) {
      this.#totals.set(key, (total = { ...warning, examples: [] }));
    } else if (total.count > 0) total.count = warning.count === 0 ? 0 : total.count + warning.count;
    const examples = total.examples!;
    for (const example of warning.examples?.slice(0, MAX_EXAMPLES - examples.length) ?? []) {
      const short = truncate(example, MAX_EXAMPLE_CHARS);
      if (!examples.includes(short)) examples.push(short);
    }
    return total;
  }

  /** The warnings that have not been withdrawn. */
  standing(): Warning[] {
    return [...this.#totals.values()]
      .filter((total) => total.count > 0)
      .map((total) => structuredClone(total));
  }

  take(): Warning[] {
    const taken = [...this.#totals.values()];
    this.#totals.clear();
    return taken;
  }
}

export function describeWarning({ count: amount, unit, message, examples = [] }: Warning): string {
  if (examples.length === 0) return `${count(amount, unit)} ${message}`;
  return `${count(amount, unit)} ${message} (${examples.join(", ")}${amount > examples.length ? ", …" : ""})`;
}

const unreported = new Warnings();

/** Counts a warning in a worker, which passes its totals on to the driver. */
export function countWarning(warning: Warning): void {
  unreported.add(warning);
}

/** This process's warnings since the last call. */
export function takeWarnings(): Warning[] {
  return unreported.take();
}
