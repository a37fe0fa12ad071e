import { pathToFileURL } from "node:url";
import { JobError, messageOf } from "../errors.ts";
import type { Answer, Call } from "./call.ts";
import { entryPath } from "./entry.ts";

async function answer({ module, name, args }: Call): Promise<Answer> {
  try {
    const exports = await import(pathToFileURL(entryPath(module)).href);
    return { value: await exports[name](...args) };
  } catch (error) {
    const reason = error instanceof JobError ? error.reason : undefined;
    return {
      error: { name: error instanceof Error ? error.name : "Error", message: messageOf(error), reason },
    };
  }
}

process.on("message", (call: Call) => void answer(call).then((result) => process.send!(result)));
process.on("disconnect", () => process.exit());
