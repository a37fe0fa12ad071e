import { concatTables } from "../data/convert/table.ts";
import { type Chunk, type RowChunk, sliceChunk, type TableChunk, tableOf } from "./chunk.ts";
import { Origins } from "./origins.ts";

/** Rows that wait to be taken in other amounts than they came in. */
export class Backlog {
  readonly chunks: Chunk[] = [];
  rows = 0;
  readonly #stage: string;

  /** `stage` is named when types conflict. */
  constructor(stage: string) {
    this.#stage = stage;
  }

  add(chunk: Chunk): void {
    this.chunks.push(chunk);
    this.rows += chunk.origins.length;
  }

  /** The first rows as one table. What comes after them has no say in its types. */
  peek(rows: number): TableChunk {
    const parts: Chunk[] = [];
    for (let left = rows, at = 0; left > 0; at++) {
      const chunk = this.chunks[at]!;
      parts.push(sliceChunk(chunk, 0, Math.min(left, chunk.origins.length)));
      left -= chunk.origins.length;
    }
    const tables = joinRowChunks(parts).map(tableOf);
    const table = tables.length === 1 ? tables[0]! : concatTables(tables, this.#stage);
    return { table, origins: joinOrigins(parts) };
  }

  /** Removes the first rows, and returns them as they were added. */
  remove(rows: number): Chunk[] {
    let whole = 0;
    let left = rows;
    while (left > 0 && this.chunks[whole]!.origins.length <= left)
      left -= this.chunks[whole++]!.origins.length;
    const removed = this.chunks.splice(0, whole);
    if (left > 0) {
      const split = this.chunks[0]!;
      removed.push(sliceChunk(split, 0, left));
      this.chunks[0] = sliceChunk(split, left, split.origins.length);
    }
    this.rows -= rows;
    return removed;
  }

  take(rows: number): TableChunk {
    const taken = this.peek(rows);
    this.remove(rows);
    return taken;
  }
}

function joinOrigins(chunks: Chunk[]): Origins {
  if (chunks.length === 1) return chunks[0]!.origins;
  return chunks.reduce((joined, chunk) => joined.append(chunk.origins), new Origins());
}

/** Where chunks of rows end depends on timing, so neighbours are converted as one. */
export function joinRowChunks(chunks: Chunk[]): Chunk[] {
  const joined: Chunk[] = [];
  for (let at = 0; at < chunks.length;) {
    const first = chunks[at++]!;
    if ("table" in first) {
      joined.push(first);
      continue;
    }
    const group: RowChunk[] = [first];
    for (let next = chunks[at]; next && "rows" in next && next.hints === first.hints; next = chunks[++at]) {
      group.push(next);
    }
    const rows = group.length === 1 ? first.rows : group.flatMap((chunk) => chunk.rows);
    joined.push({ rows, hints: first.hints, origins: joinOrigins(group) });
  }
  return joined;
}
