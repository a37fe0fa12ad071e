import { z } from "zod";
import { type Builtin, inputColumn, keepInput, modelFile, outputColumn } from "./builtin.ts";

const textChunkArgs = z
  .strictObject({
    column: inputColumn("text", "the text, as a string or UTF-8 bytes"),
    output: outputColumn("text", "each chunk"),
    size: z.int().min(2).default(1000).describe("The most characters in a chunk."),
    overlap: z
      .int()
      .min(0)
      .default(0)
      .describe("Up to this many characters from the end of a chunk are repeated at the start of the next."),
  })
  .refine((args) => args.overlap <= args.size / 2, {
    path: ["overlap"],
    message: "must be at most half of size",
  });

const tokenizeArgs = z.strictObject({
  tokenizer: modelFile.describe(
    "A Hugging Face `tokenizer.json`: a path, `s3://bucket/key` or `hf://owner/repo[@revision]/file`.",
  ),
  column: inputColumn("text", "the text"),
  output: outputColumn("input_ids", "the token ids"),
  maxLength: z
    .int()
    .min(1)
    .default(512)
    .describe(
      "The most tokens in a row, special ones included. Longer texts are truncated, and counted in a " +
        "warning.",
    ),
  pad: z
    .boolean()
    .default(false)
    .describe(
      "Pad each batch to its longest row and add `attention_mask`. Leave it off before `onnx`, which pads " +
        "its own batches.",
    ),
  keepInput,
});

export type TextChunkArgs = z.output<typeof textChunkArgs>;
export type TokenizeArgs = z.output<typeof tokenizeArgs>;

export const TEXT_BUILTINS = {
  "text.chunk": {
    kind: "flatMap",
    description:
      "Splits text into chunks, preferably between paragraphs, and otherwise between lines, sentences " +
      "or words. Each row has the chunk's number in `chunk`. A blank or null text gives no rows.",
    args: textChunkArgs,
    schema: { chunk: "int64" },
  },
  tokenize: {
    kind: "mapBatches",
    description: "Turns text into a `list<int32>` of token ids.",
    args: tokenizeArgs,
    batchSize: 64,
  },
} satisfies Record<string, Builtin>;
