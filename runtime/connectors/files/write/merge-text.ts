import { finalColumns } from "../../../data/types/merge.ts";
import type { Columns } from "../../../data/types/model.ts";
import { totalLength } from "../../../storage/bytes.ts";
import type { Merger } from "../format.ts";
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
}

/** Joins staged text files. Values stay as they were spelt, and a file with fewer columns gains nulls. */
export function textMerger({ header, widen }: TextLayout): Merger {
  return async ({ write, format, staging }, { files, schema }, inputs) => {
    const columns = finalColumns(storedColumns(write, schema));
    const storedHeader = (of: Columns) => (header ? storeText(write, header(write, of)) : []);
    const upload = staging.begin();
    await upload.push(storedHeader(columns));
    let index = 0;
    for await (const input of inputs) {
      const file = files[index++]!;
      const own = storedColumns(write, file.schema);
      if (isStale(format, write, file, schema)) {
        const bytes = write.compression === "gzip" ? decompress(input.chunks(), "gzip") : input.chunks();
        for await (const text of widen(write, blocksOf(bytes, Infinity), own, columns))
          await upload.push(storeText(write, text));
      } else {
        for await (const piece of input.chunks(totalLength(storedHeader(own)))) await upload.push([piece]);
      }
    }
    const { folder } = files[0]!;
    const rows = files.reduce((sum, file) => sum + file.rows, 0);
    await staging.end(upload, { rows, schema, ...(folder && { folder }) });
    return true;
  };
}
