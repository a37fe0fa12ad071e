// The twins of the functions in ../stages.py.

const ROW_BYTES = 1_000_000;
const PAGE_BYTES = 4096;
const SLEEP_MS_PER_ROW = 2.5;

const numbers = (batch, name) => Float64Array.from(batch.getChild(name).toArray(), Number);
const seconds = () => (performance.timeOrigin + performance.now()) / 1000;

export function square(batch) {
  return { id: batch.getChild("id"), value: numbers(batch, "id").map((id) => id * id) };
}

export function increment(batch) {
  return { id: batch.getChild("id"), value: numbers(batch, "value").map((value) => value + 1) };
}

export function fill(batch) {
  const data = Buffer.allocUnsafeSlow(batch.numRows * ROW_BYTES);
  numbers(batch, "id").forEach((id, row) => data.fill(id % 251, row * ROW_BYTES, (row + 1) * ROW_BYTES));
  const shape = [batch.numRows, ROW_BYTES];
  return { id: batch.getChild("id"), data: Object.assign(new Uint8Array(data.buffer), { shape }) };
}

/** Reads a byte of every page. */
export function touch(batch) {
  const value = Float64Array.from(batch.getChild("data"), (cell) => {
    const bytes = cell.toArray();
    let sum = 0;
    for (let at = 0; at < ROW_BYTES; at += PAGE_BYTES) sum += bytes[at];
    return sum;
  });
  return { id: batch.getChild("id"), value };
}

/** Blocks its thread, as a call to a GPU does. */
export class Sleeper {
  #never = new Int32Array(new SharedArrayBuffer(4));

  call(batch) {
    const start = seconds();
    Atomics.wait(this.#never, 0, 0, SLEEP_MS_PER_ROW * batch.numRows);
    const end = seconds();
    const column = (value) => new Float64Array(batch.numRows).fill(value);
    return { path: batch.getChild("path"), start: column(start), end: column(end) };
  }
}
