import type { InputSlice } from "../../protocol/work.ts";
import { hasReason } from "../../storage/errors.ts";
import { forEachConcurrently } from "../../support/async.ts";
import { messageOf } from "../../support/errors.ts";
import { type Chunk, sliceChunk } from "../chunk.ts";
import type { Scope } from "../operators/scope.ts";
import { decodeFile } from "../partitions/file.ts";

const READS_IN_FLIGHT = 16;
/** Storage says `InputChanged` of a file that is cut short or replaced during the read. */
const LOSSES = ["ObjectNotFound", "PartitionDamaged", "InputChanged"];

export class InputsLost extends Error {
  readonly inputs: number[];

  constructor(inputs: number[]) {
    super("Input partitions are missing or damaged.");
    this.inputs = inputs;
  }
}

/** Reads and verifies all inputs, so that every lost one is reported at once and before any work is done. */
export async function fetchInputs(scope: Scope): Promise<Chunk[]> {
  const { attempt, host, meter, signal } = scope;
  const chunks: Chunk[] = [];
  const lost: number[] = [];
  async function fetchOne([index, input]: [number, InputSlice]): Promise<void> {
    try {
      const file = await host.store.read(input, signal);
      chunks[index] = sliceChunk(decodeFile(file, input), input.from, input.to);
      meter.bytesIn += Math.round((input.bytes * (input.to - input.from)) / Math.max(1, input.rows));
    } catch (error) {
      if (hasReason(error, "ObjectStoreUnreachable"))
        host.report({ kind: "notice", stage: scope.stage.name, message: messageOf(error) });
      else if (!LOSSES.some((reason) => hasReason(error, reason))) throw error;
      lost.push(index);
    }
  }
  await forEachConcurrently(attempt.inputs.entries(), READS_IN_FLIGHT, fetchOne);
  if (lost.length > 0) throw new InputsLost(lost.sort((a, b) => a - b));
  return chunks;
}
