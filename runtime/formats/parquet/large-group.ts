import type { Table } from "apache-arrow";
import { selectColumns, sliceTable } from "../../arrow/table.ts";
import { withColumns } from "../../arrow/tensor.ts";
import { totalLength } from "../../storage/bytes.ts";
import { MiB } from "../../support/units.ts";
import type { Input } from "../source/input.ts";
import { assemble, type Stretch, tablesOf } from "./decode.ts";
import {
  Assembly,
  decodedBytesOf,
  extentsOf,
  MAGIC,
  rowsOf,
  storedBytesOf,
  withChunks,
  withPages,
} from "./footer.ts";
import { type Page, pagesOf } from "./pages.ts";
import { project, topColumns } from "./project.ts";
import type { Struct } from "./thrift.ts";

// pyarrow puts a million rows in a row group, which for documents or images is gigabytes. The columns that make it
// so are streamed a few pages at a time. Pages inside a list do not say how many rows they hold, so lists are not.

const STREAMED_BYTES = 16 * MiB;
const STEP_BYTES = 8 * MiB;

/** The names of the columns of a row group that are worth streaming. `footer` has the same columns as `group`. */
export function streamedColumns(footer: Struct, group: Struct): string[] {
  if (storedBytesOf(group) < STREAMED_BYTES) return [];
  return topColumns(footer)
    .filter(({ isFlat, leaves }) => isFlat && storedBytesOf(withChunks(group, leaves)) >= STREAMED_BYTES)
    .map(({ name }) => name);
}

export async function* streamGroup(
  input: Input,
  footer: Struct,
  group: Struct,
  stretch: Stretch,
): AsyncGenerator<Table> {
  const streamed = streamedColumns(footer, group);
  const names = topColumns(footer).map(({ name }) => name);
  const others = names.filter((name) => !streamed.includes(name));
  const partOf = (wanted: string[]) => {
    const part = project(footer, wanted);
    return [part.footer, withChunks(group, part.leaves)] as const;
  };
  const sources = streamed.map((name) => streamColumn(input, ...partOf([name]), stretch));
  if (others.length > 0) sources.unshift(wholeColumns(input, ...partOf(others), stretch));
  for await (const table of sideBySide(sources, stretch.rows)) yield selectColumns(table, names);
}

async function* wholeColumns(
  input: Input,
  footer: Struct,
  group: Struct,
  stretch: Stretch,
): AsyncGenerator<Table> {
  yield* tablesOf(await assemble(input, footer, [group]), [group], stretch);
}

async function* streamColumn(
  input: Input,
  footer: Struct,
  group: Struct,
  stretch: Stretch,
): AsyncGenerator<Table> {
  const rowBytes = decodedBytesOf(group) / rowsOf(group);
  const end = stretch.offset + stretch.rows;
  let dictionary: Buffer[] = [];
  let pages: Page[] = [];
  // The rows of `pages` are `first` up to `next`.
  let [first, next] = [0, 0];
  for await (const page of pagesOf(input, extentsOf(group)[0]!, stretch.offset)) {
    if (page.isDictionary) dictionary = page.pieces;
    if (page.values <= 0) continue;
    next += page.values;
    if (next <= stretch.offset) first = next;
    else pages.push(page);
    if (next < end && (next - first) * rowBytes < STEP_BYTES) continue;

    const data = pages.flatMap(({ pieces }) => pieces);
    const rows = next - first;
    const sizes = {
      rows,
      dictionary: totalLength(dictionary),
      data: totalLength(data),
      decoded: Math.ceil(rows * rowBytes),
    };
    const part = withPages(group, sizes);
    const assembly = new Assembly();
    assembly.add(part);
    const file = Buffer.concat([MAGIC, ...dictionary, ...data, ...assembly.end(footer)]);
    const from = Math.max(first, stretch.offset);
    yield* tablesOf(file, [part], { offset: from - first, rows: Math.min(next, end) - from });
    if (next >= end) return;
    [pages, first] = [[], next];
  }
}

/** Joins the columns of sources that give the same rows in tables of different lengths. */
async function* sideBySide(sources: AsyncGenerator<Table>[], rows: number): AsyncGenerator<Table> {
  const heads: (Table | undefined)[] = [];
  try {
    for (let left = rows; left > 0;) {
      for (const [at, source] of sources.entries()) {
        if (!heads[at]?.numRows) heads[at] = (await source.next()).value;
        if (!heads[at]) throw new RangeError("a column has fewer rows than its group");
      }
      const count = Math.min(...heads.map((head) => head!.numRows));
      const [table, ...rest] = heads.map((head) => sliceTable(head!, 0, count));
      const columns = rest.flatMap((more) =>
        more.schema.fields.map(({ name }) => [name, more.getChild(name)!] as const),
      );
      yield withColumns(table!, Object.fromEntries(columns));
      for (const [at, head] of heads.entries()) heads[at] = sliceTable(head!, count);
      left -= count;
    }
  } finally {
    for (const source of sources) await source.return(undefined);
  }
}
