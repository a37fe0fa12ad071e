import type { OnnxArgs } from "../../spec/builtins/onnx.ts";
import { DERIVED, MASK } from "./bind.ts";
import { type Cell, type Cells, sizeOf } from "./cells.ts";
import type { Placement } from "./device.ts";
import { acceptsWithoutCopy, fitShape, pack } from "./pack.ts";
import { needsConverting, pixelConverter } from "./pixels.ts";
import { type Block, describePort, type Port } from "./session.ts";

/** The column for each input of the model. A derived input has none. */
type Batch = (Cells | undefined)[];

/** What one run of the model takes. */
export interface Feed {
  blocks: Block[];
  /** Present when the inputs are sequences. */
  sequences?: {
    width: number;
    /** For each row, its length before this stage padded it, and the positions that hold a token. */
    lengths: number[];
    tokens: number[][];
  };
}

/** Turns the columns of a batch into runs of a model. */
export class Feeder {
  readonly #ports: Port[];
  readonly #padId: number;
  readonly #placement: Placement;
  readonly #converters: ((images: Cell[]) => Block<Float32Array>)[];
  /** Without a mask, padding would change a row's result, so then only rows of one length run together. */
  readonly #pads: boolean;

  constructor(ports: Port[], args: Pick<OnnxArgs, "mean" | "std" | "padId">, placement: Placement) {
    this.#ports = ports;
    this.#padId = args.padId;
    this.#placement = placement;
    this.#converters = ports.map((port) => pixelConverter(port, args));
    this.#pads = ports.some((port) => port.name === MASK);
  }

  /** Splits a batch into groups of rows that can run together. */
  groups(batch: Batch, count: number): Group[] {
    const tokenInput = this.#tokenInput(batch);
    const alike = new Map<string, number[]>();
    for (let row = 0; row < count; row++) {
      const key = batch
        .map((cells, input) => (this.#isPadded(batch, input) ? "" : cells?.rows[row]!.shape))
        .join(";");
      (alike.get(key) ?? alike.set(key, []).get(key)!).push(row);
    }
    const fixedBatch = this.#ports.map((port) => port.shape[0]).find((size) => typeof size === "number");
    const lengths = tokenInput?.cells.rows.map((cell) => cell.values.length);
    return [...alike.values()].flatMap((rows) => {
      const values = batch.reduce((sum, cells) => sum + (cells?.rows[rows[0]!]!.values.length ?? 0), 0);
      const { device, threads } = this.#placement;
      const maxRows = device === "cpu" ? Math.ceil((threads * VALUES_PER_THREAD) / values) : Infinity;
      return groupRows(rows, { fixedBatch, maxRows, lengths, device });
    });
  }

  /** The blocks may share memory with those of the next call. */
  feed(batch: Batch, { rows }: Group): Feed {
    const sequences = this.#sequences(batch, rows);
    const blocks = this.#ports.map((port, input) => {
      const cells = batch[input];
      if (cells) return fitShape(this.#block(batch, input, rows), port, cells.column);
      if (!sequences)
        throw new Error(`No column feeds the model's input ${describePort(port)}. Name one in with.inputs.`);
      const valueAt = DERIVED.get(port.name)!;
      const derived = sequences.lengths.map((length) => ({
        values: Array.from({ length }, (_, position) => valueAt(position)),
        shape: [length],
      }));
      return pack(derived, [sequences.width], port);
    });
    return { blocks, sequences };
  }

  #block(batch: Batch, input: number, rows: number[]): Block {
    const port = this.#ports[input]!;
    const { stacked, rows: all } = batch[input]!;
    const cells = rows.map((row) => all[row]!);
    if (needsConverting(cells[0]!, port)) {
      const { values, shape } = this.#converters[input]!(cells);
      return acceptsWithoutCopy(port, values)
        ? { values, shape }
        : { ...pack([{ values, shape }], shape, port), shape };
    }
    const shape = this.#isPadded(batch, input) ? [widthFor(cells, port)] : cells[0]!.shape;
    const size = sizeOf(shape);
    const isOneRange =
      rows.every((row, index) => row === rows[0]! + index) && size === cells[0]!.values.length;
    if (stacked && isOneRange && acceptsWithoutCopy(port, stacked)) {
      const values = stacked.subarray(rows[0]! * size, (rows[0]! + rows.length) * size);
      return { values, shape: [rows.length, ...shape] };
    }
    return pack(cells, shape, port, DERIVED.has(port.name) ? 0 : this.#padId);
  }

  #sequences(batch: Batch, rows: number[]): Feed["sequences"] {
    const tokenInput = this.#tokenInput(batch);
    if (!tokenInput) return undefined;
    const cells = rows.map((row) => tokenInput.cells.rows[row]!);
    const mask = batch[this.#ports.findIndex((port) => port.name === MASK)];
    const lengths = cells.map((cell) => cell.values.length);
    const tokens = rows.map((row, index) => {
      const positions = [...Array(lengths[index]).keys()];
      return mask
        ? positions.filter((position) => Number(mask.rows[row]!.values[position]) !== 0)
        : positions;
    });
    return { width: widthFor(cells, tokenInput.port), lengths, tokens };
  }

  /** The input that holds the tokens. */
  #tokenInput(batch: Batch): { port: Port; cells: Cells } | undefined {
    const input = this.#ports.findIndex((port, at) => !DERIVED.has(port.name) && this.#isPadded(batch, at));
    return input < 0 ? undefined : { port: this.#ports[input]!, cells: batch[input]! };
  }

  #isPadded(batch: Batch, input: number): boolean {
    const { shape, type } = this.#ports[input]!;
    if (shape.length !== 2 || type === "string" || batch[input]?.rows[0]!.shape.length !== 1) return false;
    // A fixed length of floats is a vector of features, where a short row is a mistake.
    return typeof shape[1] === "number" ? type.includes("int") : this.#pads;
  }
}

function widthFor(cells: Cell[], port: Port): number {
  const longest = cells.reduce((most, cell) => Math.max(most, cell.values.length), 1);
  const declared = port.shape[1];
  if (typeof declared !== "number") return longest;
  if (longest <= declared) return declared;
  throw new Error(
    `A row of ${longest} values is too long for the model's input ${describePort(port)}. ` +
      "Lower with.maxLength where it is tokenized.",
  );
}

/** With fewer tokens than about this, a run does not fill the device, and its overhead outweighs the padding. */
const EFFICIENT_TOKENS = { cpu: 256, cuda: 16_384 };
const MIN_FILL = 0.9;
/** About one picture. On a CPU, more at once is no faster: the layers' outputs only overflow the cache. */
const VALUES_PER_THREAD = 2 ** 17;

/** Rows of a batch that go through the model together. */
export interface Group {
  /** Positions in the batch. For a model with a fixed batch size, the last one repeats to fill it. */
  rows: number[];
  /** How many of `rows` are not repeats. */
  used: number;
}

/**
 * Splits rows into groups. Given the `lengths` of the batch's rows, rows of similar length go together, because a
 * model does as much work on padding as on tokens.
 */
function groupRows(
  members: number[],
  options: { fixedBatch?: number; maxRows?: number; lengths?: number[]; device: "cpu" | "cuda" },
): Group[] {
  const { fixedBatch, maxRows, lengths, device } = options;
  const order = [...members];
  if (lengths) order.sort((a, b) => lengths[b]! - lengths[a]!);

  const startsGroup = (rows: number[], row: number): boolean => {
    if (fixedBatch) return rows.length === fixedBatch;
    if (rows.length === maxRows) return true;
    if (!lengths) return false;
    const width = lengths[rows[0]!]!;
    return rows.length * width >= EFFICIENT_TOKENS[device] && lengths[row]! < width * MIN_FILL;
  };
  const groups: number[][] = [];
  for (const row of order) {
    const last = groups.at(-1);
    if (last && !startsGroup(last, row)) last.push(row);
    else groups.push([row]);
  }
  return groups.map((rows) => ({
    rows: rows.concat(Array((fixedBatch ?? rows.length) - rows.length).fill(rows.at(-1))),
    used: rows.length,
  }));
}
