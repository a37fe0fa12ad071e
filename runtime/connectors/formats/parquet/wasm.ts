import { createRequire } from "node:module";
import type * as ParquetWasm from "parquet-wasm/node";
import { totalLength } from "../../../storage/bytes.ts";

export type Wasm = typeof ParquetWasm;

const require = createRequire(import.meta.url);
let loaded: Wasm | undefined;
let scratch = Buffer.alloc(0);

/**
 * Runs synchronous calls into parquet-wasm; its asynchronous ones turn bad input into an uncaught exception.
 * A panic leaks whatever the call held, so the next call gets a new instance.
 */
export function withWasm<T>(call: (wasm: Wasm) => T): T {
  loaded ??= createRequire(import.meta.url)("parquet-wasm/node") as Wasm;
  try {
    return call(loaded);
  } catch (error) {
    if ((error as Error).name === "RuntimeError") {
      loaded = undefined;
      delete require.cache[require.resolve("parquet-wasm/node")];
    }
    throw error;
  }
}

/** The library copies its input at once, so one buffer serves every call and leaves nothing to collect. */
export function inScratch(pieces: Uint8Array[]): Uint8Array {
  if (pieces.length === 1) return pieces[0]!;
  const length = totalLength(pieces);
  if (scratch.length < length) scratch = Buffer.allocUnsafeSlow(Math.ceil(1.1 * length));
  let at = 0;
  for (const piece of pieces) {
    scratch.set(piece, at);
    at += piece.length;
  }
  return scratch.subarray(0, length);
}
