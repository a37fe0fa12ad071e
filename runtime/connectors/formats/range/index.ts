import type { IdRange } from "../../files/list/sizing.ts";
import type { SourceItem } from "../../source.ts";

const COLUMNS = [{ name: "id", type: "int64" }];
const ITEM_ROWS = 2 ** 16;
/** Up to this many rows are made as objects, which spares a short task the time to load Arrow. */
const FEW_ROWS = 4096;

export async function* readRange(source: string, { from, to }: IdRange): AsyncGenerator<SourceItem> {
  if (to - from <= FEW_ROWS) {
    const rows = Array.from({ length: to - from }, (_, index) => ({ id: from + index }));
    const runs = rows.length > 0 ? [{ source, row: from, count: rows.length }] : [];
    return yield { kind: "rows", rows, columns: COLUMNS, runs };
  }
  const { toTable } = await import("../../../data/convert/table.ts");
  for (let first = from; first < to; first += ITEM_ROWS) {
    const count = Math.min(ITEM_ROWS, to - first);
    const table = toTable({ id: ids(first, count) }, { stage: source });
    yield { kind: "table", table, runs: [{ source, row: first, count }] };
  }
}

function ids(first: number, count: number): BigInt64Array {
  const halves = new Uint32Array(2 * count);
  for (let index = 0; index < count; index++) {
    halves[2 * index] = first + index;
    halves[2 * index + 1] = (first + index) / 2 ** 32;
  }
  return new BigInt64Array(halves.buffer);
}
