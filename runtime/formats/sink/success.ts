import type { Columns } from "../../arrow/model.ts";
import { storageFor } from "../../storage/open.ts";
import { joinUrl } from "../../storage/url.ts";
import { JobError } from "../../support/errors.ts";
import type { Origins } from "../format.ts";
import { type FileSink, SUCCESS } from "./layout.ts";

export const SUCCESS_VERSION = 1;

export interface SuccessFile {
  /** Relative to the sink. */
  path: string;
  rows: number;
  bytes: number;
  /** The run that wrote it: under `append`, not always the last. */
  run: string;
  task: number;
  origins: Origins;
}

/** The content of `_SUCCESS`. */
export interface Success {
  version: number;
  run: string;
  job: string;
  format: string;
  partitionBy: string[];
  schema: Columns;
  files: SuccessFile[];
}

/** Gives `undefined` when there is none, or when it is another engine's: Spark leaves an empty one. */
export async function readSuccess(folder: string, secretName?: string): Promise<Success | undefined> {
  const url = joinUrl(folder, SUCCESS);
  let success: Partial<Success> | null;
  try {
    success = JSON.parse(new TextDecoder().decode(await storageFor(url, secretName).read(url)));
  } catch (error) {
    if (error instanceof SyntaxError) return undefined;
    if (error instanceof JobError && error.reason === "ObjectNotFound") return undefined;
    throw error;
  }
  if (typeof success?.version !== "number" || typeof success.run !== "string") return undefined;
  if (success.version > SUCCESS_VERSION) {
    throw new JobError(
      "UnsupportedVersion",
      `${url} has version ${success.version}, and this Headrace reads up to ${SUCCESS_VERSION}. Upgrade it.`,
    );
  }
  return Array.isArray(success.files) && Array.isArray(success.schema) ? (success as Success) : undefined;
}

export async function writeSuccess(write: FileSink, { files, ...head }: Success): Promise<void> {
  const url = joinUrl(write.path, SUCCESS);
  // A line for each file, so that `grep` and `head` are of use.
  const lines = files.map((file) => `\n${JSON.stringify(file)}`).join(",");
  const text = `${JSON.stringify(head).slice(0, -1)},"files":[${lines}\n]}\n`;
  await storageFor(url, write.secretName).write(url, Buffer.from(text), { durable: true });
}
