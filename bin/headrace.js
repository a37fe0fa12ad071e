#!/usr/bin/env node
import { existsSync } from "node:fs";
import * as nodeModule from "node:module";

// Executors and workers inherit the cache through the variable.
const cache = nodeModule.enableCompileCache?.();
if (cache?.directory) process.env.NODE_COMPILE_CACHE ??= cache.directory;

// A checkout runs its source where Node can, so that an old build never hides an edit.
const source = new URL("../runtime/cli/main.ts", import.meta.url);
const built = new URL("../dist/runtime/cli/main.js", import.meta.url);
const canRunSource = process.features.typescript && !source.pathname.includes("/node_modules/");
const entry = [...(canRunSource ? [source] : []), built].find((url) => existsSync(url));

if (!entry) {
  console.error(
    `headrace is not built, and Node ${process.versions.node} cannot run its source. Run: make build`,
  );
  process.exit(1);
}

const { runAndExit } = await import(entry.href);
await runAndExit(process.argv.slice(2));
