import { gzipSync } from "node:zlib";
import type { FileSinkSpec } from "../layout/paths.ts";

/** Level 6, the default, takes three times as long to save a tenth more. */
const GZIP = { level: 3 };

/** Text as it is stored. Each piece of a gzip file is a member of its own, which every reader joins. */
export function storeText(write: FileSinkSpec, text: string): Uint8Array[] {
  return [write.compression === "gzip" ? gzipSync(text, GZIP) : Buffer.from(text)];
}
