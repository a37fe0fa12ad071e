import type { ReadStep } from "../../../protocol/plan.ts";
import { JobError } from "../../../support/errors.ts";
import { MiB } from "../../../support/units.ts";
import type { Input } from "../../files/input.ts";
import { DamagedFile } from "../../files/read/items.ts";
import { decode, flawOf } from "../../files/text/lines.ts";
import { LF, type Text } from "../../files/text/open.ts";
import { type Layout, layoutOf, UnclearLayout } from "./layout.ts";

/** Every split of a file learns its layout and types from these same bytes. */
export const HEAD_BYTES = MiB;

export interface Head extends Layout {
  /** The offset of the first row, in a seekable file. */
  firstRowByte: number;
}

export async function readHead(
  input: Input,
  text: Text,
  step: ReadStep,
  length: number,
): Promise<Head | undefined> {
  const read = text.seekable
    ? await input.read(text.start, text.start + length + 1)
    : await firstBytes(text, length);
  const isWhole = read.length <= length;
  const bytes = isWhole ? read : read.subarray(0, read.lastIndexOf(LF, length - 1) + 1);
  const head = decode(bytes);
  let layout: Layout | undefined;
  try {
    layout = layoutOf(head.text, isWhole, step.read);
  } catch (error) {
    if (!(error instanceof UnclearLayout)) throw error;
    throw new JobError(
      "UnclearCsv",
      `Stage "${step.name}" cannot tell how to read ${input.url}: ${error.message}`,
    );
  }
  if (!layout) return undefined;
  const flaw = head.flawed && flawOf(layout.names.join());
  if (flaw) throw new DamagedFile(flaw);
  let at = 0;
  for (let line = 0; line < layout.headLines; line++) at = bytes.indexOf(LF, at) + 1;
  return {
    ...layout,
    firstRowByte: text.start + (layout.headLength === head.text.length ? bytes.length : at),
  };
}

async function firstBytes(text: Text, length: number): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of text.all()) {
    chunks.push(chunk);
    if ((bytes += chunk.length) > length) break;
  }
  return Buffer.concat(chunks);
}
