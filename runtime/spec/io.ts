import { z } from "zod";
import { exactlyOne, exportName, location, modulePath, objectName, openObject, rules } from "./fields.ts";

const secretName = objectName
  .optional()
  .describe("A Secret with the AWS variables for this stage alone, for another account or endpoint.");

export const readSchema = z
  .strictObject({
    format: z
      .enum(["range", "files", "binary", "text", "csv", "jsonl", "json", "parquet", "arrow"])
      .optional()
      .describe("How to turn the input into rows. Set this or `module`."),
    path: z
      .union([location, z.array(location).min(1)])
      .optional()
      .describe("A file, a folder, a glob, or a list of them: local paths or s3:// URLs."),
    count: z.int().min(0).optional().describe("For `range`: the number of rows, with `id` from 0."),
    splits: z
      .int()
      .min(1)
      .optional()
      .describe("The number of source tasks. By default, enough to fill every slot."),
    module: modulePath.optional().describe("A custom source, which lists splits and reads one."),
    export: exportName.optional().describe("The export of `module`. Defaults to its default export."),
    with: openObject.optional().describe("Arguments for a custom source."),
    secretName,
  })
  .meta(rules(exactlyOne("format", "module")));

export const writeSchema = z
  .strictObject({
    format: z
      .enum(["parquet", "jsonl", "csv", "arrow", "binary"])
      .optional()
      .describe("The format of the files. Set this or `module`."),
    path: location.optional().describe("The folder to write to: a local path or an s3:// URL."),
    mode: z
      .enum(["errorIfExists", "overwrite", "append"])
      .default("errorIfExists")
      .describe("What to do when the folder already holds data."),
    module: modulePath.optional().describe("A custom sink, which gets each batch with a stable key."),
    export: exportName.optional().describe("The export of `module`. Defaults to its default export."),
    with: openObject.optional().describe("Arguments for a custom sink."),
    secretName,
  })
  .meta(rules(exactlyOne("format", "module")));

export type ReadSpec = z.output<typeof readSchema>;
export type WriteSpec = z.output<typeof writeSchema>;
