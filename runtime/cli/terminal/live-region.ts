import { stripVTControlCharacters } from "node:util";
import type { Output } from "./text.ts";

// Wide characters can make a line longer than it counts; with wrapping off it still takes one row.
const WRAP_OFF = "\x1b[?7l";
const WRAP_ON = "\x1b[?7h";

/** The last lines of a terminal, which are redrawn while other text scrolls by above them. */
export class LiveRegion {
  readonly #output: Output;
  #lines: string[] = [];

  constructor(output: Output) {
    this.#output = output;
  }

  /** One write, so that the terminal never shows the region half drawn. */
  draw(above: string, lines: string[]): void {
    const region = lines.length > 0 ? `${WRAP_OFF}${lines.join("\n")}${WRAP_ON}\n` : "";
    this.#output.write(this.#erase() + above + region);
    this.#lines = lines;
  }

  #erase(): string {
    // A terminal that has been made narrower has folded the old lines.
    const columns = this.#output.columns || Infinity;
    const rowsOf = (line: string) => Math.max(1, Math.ceil(stripVTControlCharacters(line).length / columns));
    const rows = this.#lines.reduce((sum, line) => sum + rowsOf(line), 0);
    return rows > 0 ? `\r\x1b[${rows}A\x1b[J` : "";
  }
}
