import type { Table } from "apache-arrow";
import type { Columns } from "../../data/types/model.ts";
import { MiB } from "../../support/units.ts";
import type { FileSink } from "./layout/paths.ts";

/** Makes the bytes of one file, whose tables all have the same columns. */
export interface FileEncoder {
  start(): Uint8Array[];
  add(table: Table): Uint8Array[];
  end(): Uint8Array[];
  /** The file can take one table only. */
  readonly takesOneTable?: boolean;
}

export interface Encoding {
  open(columns: Columns): FileEncoder;
  /** The most bytes of rows to hand to `add` at once. */
  tableBytes: number;
}

/** Large enough to scan well. The Parquet encoder needs four times this, and never gives it back. */
const ROW_GROUP_BYTES = 16 * MiB;

export async function loadEncoding(write: FileSink): Promise<Encoding> {
  if (write.format === "parquet") {
    const { parquetEncoder } = await import("../formats/parquet/write.ts");
    return { open: (columns) => parquetEncoder(write, columns), tableBytes: ROW_GROUP_BYTES };
  }
  if (write.format === "arrow") {
    const { arrowEncoder } = await import("../formats/arrow/write.ts");
    return { open: arrowEncoder, tableBytes: ROW_GROUP_BYTES };
  }
  const { textEncoder } = await import("./text/encode.ts");
  return { open: (columns) => textEncoder(write, columns), tableBytes: MiB };
}
