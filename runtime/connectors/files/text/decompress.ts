import { pipeline, type Transform } from "node:stream";
import * as zlib from "node:zlib";
import { asBuffer } from "../../../storage/bytes.ts";
import { messageOf } from "../../../support/errors.ts";
import { KiB } from "../../../support/units.ts";
import { DamagedFile, isFault } from "../read/items.ts";
import { isZstd, zstdPieces } from "./zstd.ts";

export type Codec = "gzip" | "zstd";

const OPTIONS = { chunkSize: 256 * KiB };
const OTHER_FILES: [RegExp, string][] = [
  [/^504b0304/, "a zip archive or an Excel workbook. Unpack it, or save it as CSV"],
  [/^d0cf11e0a1b11ae1/, "an Excel workbook. Save it as CSV"],
  [/^425a683.314159265359/, "compressed with bzip2. Use gzip or zstd"],
  [/^fd377a585a00/, "compressed with xz. Use gzip or zstd"],
  [/^04224d18/, "compressed with LZ4. Use gzip or zstd"],
  [/^5041523115/, "a Parquet file. Set read.format to parquet"],
  [/^4152524f57310000/, "an Arrow file. Set read.format to arrow"],
  [/^fffe0000|^0000feff/, "UTF-32. Save it as UTF-8"],
];

/** Goes by the content, since browsers and proxies unpack files and keep their names. */
export function codecOf(head: Buffer): Codec | undefined {
  if (head[0] === 0x1f && head[1] === 0x8b) return "gzip";
  if (isZstd(head)) return "zstd";
  const magic = head.toString("hex", 0, 10);
  const other = OTHER_FILES.find(([pattern]) => pattern.test(magic));
  if (other) throw new DamagedFile(`The file is ${other[1]}.`);
  return undefined;
}

export async function* decompress(chunks: AsyncIterable<Buffer>, codec: Codec): AsyncGenerator<Buffer> {
  try {
    if (codec === "gzip") yield* through(chunks, zlib.createGunzip(OPTIONS));
    else if (typeof zlib.createZstdDecompress !== "function") yield* zstdInJavaScript(zstdPieces(chunks));
    else yield* through(zstdPieces(chunks), zlib.createZstdDecompress({ ...OPTIONS, params: longWindow() }));
  } catch (error) {
    if (isFault(error)) throw error;
    throw new DamagedFile(
      `The ${codec} data is damaged or cut short (${messageOf(error)}). Copy the file again.`,
    );
  }
}

/** Public dumps are often made with `zstd --long=31`. */
function longWindow(): Record<number, number> {
  return { [zlib.constants.ZSTD_d_windowLogMax]: 31 };
}

async function* through(chunks: AsyncIterable<Buffer>, decoder: Transform): AsyncGenerator<Buffer> {
  try {
    // An error of either side destroys the decoder, and so reaches its reader.
    yield* pipeline(chunks, decoder, () => {});
  } catch (error) {
    // What was decoded before the damage must not depend on how far the reader had come.
    for (let rest = decoder.read(); rest !== null; rest = decoder.read()) yield rest;
    throw error;
  }
}

/** For Node before 22.15. */
export async function* zstdInJavaScript(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const { Decompress } = await import("fzstd");
  const ready: Buffer[] = [];
  const decoder = new Decompress((bytes) => void ready.push(Buffer.from(asBuffer(bytes))));
  for await (const piece of pieces) {
    decoder.push(piece);
    yield* ready.splice(0);
  }
  decoder.push(new Uint8Array(), true);
  yield* ready;
}
