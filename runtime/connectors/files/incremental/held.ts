import type { Ranges } from "../../../protocol/origins.ts";
import { mixText } from "../../../support/hash.ts";
import { PackedList } from "../../../support/packed-list.ts";
import { UrlMap } from "../list/url-map.ts";
import {
  type HeldFile,
  type HeldInput,
  type InputsHead,
  type Place,
  type RunRecord,
  streamInputs,
} from "./inputs-file.ts";

/** The inputs that an incremental sink held after one commit, at about 55 bytes each. They are numbered in their order. */
export class HeldInputs {
  /** The run that made that commit. It and `head` are absent for an empty sink. */
  run?: string;
  head?: InputsHead;
  readonly inputs = new PackedList<HeldInput>();
  /** By path: the inputs whose rows each data file holds. */
  readonly files = new Map<string, Ranges>();
  readonly #records = new Map<number, RunRecord>();
  #numbers = new UrlMap();
  #versions = new Float64Array();
  #runs = new Uint32Array();

  static async load(sink: Place, run: string | undefined): Promise<HeldInputs> {
    const held = new HeldInputs();
    held.run = run;
    if (run === undefined) return held;
    for await (const { head, lines } of streamInputs(sink, run)) {
      if (!held.head) held.#begin(head);
      for (const line of lines) {
        if (held.inputs.length < head.inputs) held.#add(line);
        else held.files.set(...(JSON.parse(line) as HeldFile));
      }
    }
    return held;
  }

  numberOf(url: string): number | undefined {
    return this.#numbers.get(url);
  }

  hasVersion(input: number, version: string): boolean {
    return this.#versions[input] === checksum(version);
  }

  /** The run that processed an input. */
  runOf(input: number): RunRecord {
    return this.record(this.#runs[input]!);
  }

  record(id: number): RunRecord {
    return this.#records.get(id)!;
  }

  #begin(head: InputsHead): void {
    this.head = head;
    this.#numbers = new UrlMap(head.inputs);
    this.#versions = new Float64Array(head.inputs);
    this.#runs = new Uint32Array(head.inputs);
    for (const record of head.runs) this.#records.set(record.id, record);
  }

  #add(line: string): void {
    const [url, version, , run] = JSON.parse(line) as HeldInput;
    const number = this.inputs.length;
    this.inputs.pushLine(line);
    this.#numbers.set(url, number);
    this.#versions[number] = checksum(version);
    this.#runs[number] = run;
  }
}

/** 53 bits. */
function checksum(version: string): number {
  return mixText(1, version) * 2 ** 21 + (mixText(2, version) >>> 11);
}
