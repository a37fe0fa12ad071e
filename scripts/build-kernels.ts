// Compiles the SIMD kernels into a module that holds them as text, so that they need no step at install
// and reach the built package like any other source file. With --check, it only compares.
import { readFileSync, writeFileSync } from "node:fs";
import asc from "assemblyscript/asc";

const folder = new URL("../runtime/builtins/simd/", import.meta.url);
const generated = new URL("kernels.generated.ts", folder);

const { error, stderr, binary } = await asc.compileString(
  readFileSync(new URL("kernels.as", folder), "utf8"),
  {
    optimizeLevel: 3,
    runtime: "stub",
    enable: ["simd"],
    noAssert: true,
  },
);
// The stream collects the messages, though its type does not say so.
const messages: { toString(): string } = stderr;
if (error || !binary) throw new Error(`kernels.as does not compile:\n${messages.toString()}`);

const text = `// Generated from kernels.as by \`make generate\`.
export const KERNELS_BASE64 =
  "${Buffer.from(binary).toString("base64")}";
`;

if (!process.argv.includes("--check")) writeFileSync(generated, text);
else if (readFileSync(generated, "utf8") !== text) {
  console.error("kernels.generated.ts is stale. Run `make generate`.");
  process.exitCode = 1;
}
