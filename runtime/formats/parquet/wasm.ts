import { createRequire } from "node:module";
import type * as ParquetWasm from "parquet-wasm/node";

export type Wasm = typeof ParquetWasm;

const require = createRequire(import.meta.url);
let loaded: Wasm | undefined;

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
