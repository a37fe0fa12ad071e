import * as zlib from "node:zlib";
import { compressionRegistry, CompressionType } from "apache-arrow";
import { decompress as fzstd } from "fzstd";
import lz4 from "lz4js";

/** Feather files are compressed with LZ4 unless their writer was told otherwise. */
export function registerCodecs(): void {
  compressionRegistry.set(CompressionType.LZ4_FRAME, { decode: (bytes) => aligned(lz4.decompress(bytes)) });
  compressionRegistry.set(CompressionType.ZSTD, { decode: (bytes) => aligned(decompressZstd(bytes)) });
}

/** Node has had zstd since 22.15. */
export function decompressZstd(bytes: Uint8Array, options: zlib.ZstdOptions = {}): Uint8Array {
  return typeof zlib.zstdDecompressSync === "function"
    ? zlib.zstdDecompressSync(bytes, options)
    : fzstd(bytes);
}

function aligned(bytes: Uint8Array): Uint8Array {
  return bytes.byteOffset % 8 === 0 ? bytes : new Uint8Array(bytes);
}
