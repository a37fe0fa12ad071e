import { DataType, type Table, type Vector } from "apache-arrow";
import { emptyTable } from "../../../data/convert/table.ts";
import { toIpc } from "../../../data/ipc/ipc.ts";
import type { Columns } from "../../../data/types/model.ts";
import { asBuffer } from "../../../storage/bytes.ts";
import { JobError, messageOf } from "../../../support/errors.ts";
import type { FileEncoder, WriteContext } from "../../files/format.ts";
import type { FileSinkSpec } from "../../files/layout/paths.ts";
import { Assembly, extentsOf, FILE, footerOf, MAGIC } from "./footer.ts";
import { toStored } from "./stored-types.ts";
import { type Struct, structsAt } from "./thrift.ts";
import { inScratch, type Wasm, withWasm } from "./wasm.ts";

const CODECS = {
  none: "UNCOMPRESSED",
  snappy: "SNAPPY",
  zstd: "ZSTD",
  gzip: "GZIP",
  lz4: "LZ4_RAW",
} as const;
const SAMPLED_VALUES = 512;

/** Writes each table as a row group. The library makes whole files only, so their chunks are laid into one. */
export function parquetEncoder(columns: Columns, { write }: WriteContext): FileEncoder {
  const assembly = new Assembly();
  let footer: Struct | undefined;
  return {
    start: () => [MAGIC],
    add(table) {
      const file = encode(write, table);
      footer = footerOf(file);
      return structsAt(footer, FILE.groups).flatMap((group) => {
        assembly.add(group);
        return extentsOf(group).map(({ start, end }) => file.subarray(start, end));
      });
    },
    end: () => assembly.end(footer ?? footerOf(encode(write, emptyTable(columns)))),
  };
}

function encode(write: FileSinkSpec, given: Table): Buffer {
  const table = toStored(given);
  const ipc = inScratch(toIpc(table));
  try {
    return asBuffer(
      withWasm((wasm) => wasm.writeParquet(wasm.Table.fromIPCStream(ipc), propertiesOf(wasm, write, table))),
    );
  } catch (error) {
    const message = `Cannot write Parquet to ${write.path}: ${messageOf(error)}. Give the column another type under "schema".`;
    throw new JobError("UnsupportedType", message, { cause: error });
  }
}

function propertiesOf(wasm: Wasm, write: FileSinkSpec, table: Table) {
  let builder = new wasm.WriterPropertiesBuilder()
    .setCompression(wasm.Compression[CODECS[write.compression ?? "snappy"]])
    .setStatisticsEnabled(wasm.EnabledStatistics.Chunk)
    .setMaxRowGroupSize(Math.max(1, table.numRows))
    .setDictionaryEnabled(false);
  for (const [index, { name }] of table.schema.fields.entries()) {
    if (repeats(table.getChildAt(index)!)) builder = builder.setColumnDictionaryEnabled(name, true);
  }
  return builder.build();
}

/** Hashing every value into a dictionary is most of the writer's time, and wasted on ids, prose and vectors. */
function repeats(column: Vector): boolean {
  const { type } = column;
  if (DataType.isDictionary(type)) return true;
  const isText = DataType.isUtf8(type) || DataType.isLargeUtf8(type);
  if (!isText && !DataType.isInt(type) && !DataType.isFloat(type) && !DataType.isDate(type)) return false;
  const samples = Math.min(SAMPLED_VALUES, column.length >> 3);
  const seen = new Set<unknown>();
  for (let index = 0; index < samples; index++)
    seen.add(column.get(Math.floor((index * column.length) / samples)));
  return seen.size < 0.9 * samples;
}
