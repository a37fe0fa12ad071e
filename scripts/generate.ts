// Writes the CRD, the editor schema and the generated parts of docs/reference.
import { mkdirSync, writeFileSync } from "node:fs";
import { currentText, generatedFiles, ROOT } from "./generate/files.ts";

for (const [path, text] of Object.entries(await generatedFiles())) {
  if (text === currentText(path)) continue;
  const url = new URL(path, ROOT);
  mkdirSync(new URL(".", url), { recursive: true });
  writeFileSync(url, text);
  console.log(`Wrote ${path}`);
}
