/** Where the calls of one step ended, as pairs of its rows in and its rows out. Neither count ever falls. */
export class CallLog {
  /** The end of the input of the call whose outputs are being handed on. */
  openUntil: number;
  #inputs: number[];
  #outputs: number[];
  /** Whether each call since the entry before took one row and gave one, so that all pairs between are ends too. */
  #isRun: boolean[] = [false];

  constructor(input: number, output: number) {
    this.openUntil = input;
    this.#inputs = [input];
    this.#outputs = [output];
  }

  add(input: number, output: number): void {
    let at = this.#inputs.length - 1;
    const isRun = input === this.#inputs[at]! + 1 && output === this.#outputs[at]! + 1;
    if (!isRun || !this.#isRun[at]) this.#isRun[++at] = isRun;
    this.#inputs[at] = input;
    this.#outputs[at] = output;
  }

  /** The last end that passes neither count. */
  floor(input: number, output: number): [input: number, output: number] {
    const next = this.#search((at) => this.#inputs[at]! > input || this.#outputs[at]! > output);
    const at = Math.max(0, next - 1);
    const [from, to] = [this.#inputs[at]!, this.#outputs[at]!];
    const further = next > 0 && this.#isRun[next] ? Math.min(input - from, output - to) : 0;
    return [from + further, to + further];
  }

  /** The input that it took to give so many rows, to the end of the call that gave the last. */
  inputFor(output: number): number {
    const at = this.#search((one) => this.#outputs[one]! >= output);
    if (at === this.#inputs.length) return this.openUntil;
    return this.#inputs[at]! - (this.#isRun[at] ? this.#outputs[at]! - output : 0);
  }

  forgetBefore(input: number): void {
    const keep = this.#search((at) => this.#inputs[at]! > input) - 1;
    if (keep <= 0) return;
    this.#inputs = this.#inputs.slice(keep);
    this.#outputs = this.#outputs.slice(keep);
    this.#isRun = [false, ...this.#isRun.slice(keep + 1)];
  }

  /** The first entry that is past something, or the number of entries. */
  #search(isPast: (at: number) => boolean): number {
    let [low, high] = [0, this.#inputs.length];
    while (low < high) {
      const middle = (low + high) >> 1;
      if (isPast(middle)) high = middle;
      else low = middle + 1;
    }
    return low;
  }
}
