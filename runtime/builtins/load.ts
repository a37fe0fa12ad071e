import type { StageFunction } from "../protocol/stage-function.ts";
import type { BuiltinName } from "../spec/builtins/catalog.ts";
import { InvalidJobError } from "../support/errors.ts";

/** Each is imported on demand, so that a worker loads only the libraries of the stages that it runs. */
const LOADERS: Record<BuiltinName, () => Promise<StageFunction<unknown, unknown>>> = {
  "image.decode": async () => (await import("./image/decode.ts")).imageDecode(),
  "image.encode": async () => (await import("./image/encode.ts")).imageEncode(),
  "video.frames": async () => (await import("./media/video.ts")).videoFrames(),
  "audio.decode": async () => (await import("./media/audio.ts")).audioDecode(),
  "text.chunk": async () => (await import("./text/chunk.ts")).textChunk(),
  tokenize: async () => (await import("./text/tokenize.ts")).tokenize(),
  onnx: async () => (await import("./onnx/onnx.ts")).onnx(),
  download: async () => (await import("./http/download.ts")).download(),
  "llm.chat": async () => (await import("./llm/chat.ts")).llmChat(),
  "llm.embed": async () => (await import("./llm/embed.ts")).llmEmbed(),
  select: async () => (await import("./columns.ts")).select(),
  rename: async () => (await import("./columns.ts")).rename(),
  drop: async () => (await import("./columns.ts")).drop(),
};

/** A new function for the built-in. It expects arguments that the catalog's schema has parsed. */
export async function loadBuiltin(name: string): Promise<StageFunction> {
  if (Object.hasOwn(LOADERS, name)) return LOADERS[name as BuiltinName]();
  throw new InvalidJobError(
    "UnknownBuiltin",
    `There is no built-in stage "${name}". The built-ins are ${Object.keys(LOADERS).join(", ")}.`,
  );
}
