import { type ColumnType, parseType } from "../../../data/types/column-type.ts";
import type { Columns } from "../../../data/types/model.ts";
import type { RowFilter } from "../../files/format.ts";
import { parseVerbatim, stringify } from "../../files/text/json.ts";
import { type Block, splitLines } from "../../files/text/lines.ts";
import { textMerger } from "../../files/write/merge-text.ts";

export const mergeJsonLines = textMerger({
  widen: (_write, blocks, _own, columns) => widenLines(blocks, columns),
  keep: (_write, blocks, _own, filter) => keepLines(blocks, filter),
});

async function* keepLines(blocks: AsyncIterable<Block>, filter: RowFilter): AsyncGenerator<Block> {
  const keeps = (line: string) => filter.keeps((JSON.parse(line) as Record<string, string>)[filter.column]!);
  for await (const block of blocks) {
    const lines = splitLines(block).filter(keeps);
    yield { ...block, text: lines.map((line) => `${line}\n`).join("") };
  }
}

async function* widenLines(blocks: AsyncIterable<Block>, columns: Columns) {
  const row: ColumnType = {
    kind: "struct",
    members: columns.map(({ name, type }) => ({ name, type: parseType(type) })),
  };
  for await (const block of blocks)
    yield splitLines(block)
      .map((line) => `${stringify(widen(parseVerbatim(line), row))}\n`)
      .join("");
}

function widen(value: unknown, type: ColumnType): unknown {
  if (typeof value !== "object" || value === null) return value;
  if ("item" in type) return (value as unknown[]).map((item) => widen(item, type.item));
  const entries = new Map(Object.entries(value));
  if (type.kind === "map")
    return Object.fromEntries([...entries].map(([key, item]) => [key, widen(item, type.value)]));
  if (type.kind !== "struct") return value;
  return Object.fromEntries(
    type.members.map(({ name, type }) => [name, widen(entries.get(name) ?? null, type)]),
  );
}
