import { finalColumns } from "../../../data/types/merge.ts";
import type { Columns } from "../../../data/types/model.ts";
import { totalLength } from "../../../storage/bytes.ts";
import type { Merger, RowFilter } from "../format.ts";
import { type FileSinkSpec, storedColumns } from "../layout/paths.ts";
import { decompress } from "../text/decompress.ts";
import { storeText } from "../text/encode.ts";
import { type Block, blocksOf } from "../text/lines.ts";
import { isStale } from "./plan-compactions.ts";

interface TextLayout {
  header?: (write: FileSinkSpec, columns: Columns) => string;
  /** Turns the lines of a file that has the columns `own` into lines with `columns`, without the header. */
  widen: (
    write: FileSinkSpec,
    blocks: AsyncIterable<Block>,
    own: Columns,
    columns: Columns,
  ) => AsyncIterable<string>;
  /** The header and the rows that `filter` keeps, spelt as they were. */
  keep: (
    write: FileSinkSpec,
    blocks: AsyncIterable<Block>,
    own: Columns,
    filter: RowFilter,
  ) => AsyncIterable<Block>;
}

/** Joins staged text files. Values stay as they were spelt, and a file with fewer columns gains nulls. */
export function textMerger({ header, widen, keep }: TextLayout): Merger {
  return async ({ write, format, staging }, { files, schema }, inputs, filters) => {
    const columns = finalColumns(storedColumns(write, schema));
    const storedHeader = (of: Columns) => (header ? storeText(write, header(write, of)) : []);
    const upload = staging.begin();
    await upload.push(storedHeader(columns));
    let index = 0;
    for await (const input of inputs) {
      const [file, filter] = [files[index]!, filters[index++]];
      const own = storedColumns(write, file.schema);
      const stale = isStale(format, write, file, schema);
      if (stale || filter) {
        const bytes = write.compression === "gzip" ? decompress(input.chunks(), "gzip") : input.chunks();
        const all = blocksOf(bytes, Infinity);
        const blocks = filter ? keep(write, all, own, filter) : all;
        const texts = stale ? widen(write, blocks, own, columns) : after(header?.(write, own) ?? "", blocks);
        for await (const text of texts) await upload.push(storeText(write, text));
      } else {
        for await (const piece of input.chunks(totalLength(storedHeader(own)))) await upload.push([piece]);
      }
    }
    const { folder } = files[0]!;
    const rows = files.reduce((sum, file, at) => sum + file.rows - (filters[at]?.dropped ?? 0), 0);
    await staging.end(upload, { rows, schema, ...(folder && { folder }) });
    return true;
  };
}

async function* after(header: string, blocks: AsyncIterable<Block>): AsyncGenerator<string> {
  let left = header.length;
  for await (const { text } of blocks) {
    yield text.slice(left);
    left = Math.max(0, left - text.length);
  }
}
