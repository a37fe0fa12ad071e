import { PutObjectCommand, UploadPartCommand } from "@aws-sdk/client-s3";
import { MiB } from "../../support/units.ts";
import { totalLength } from "../bytes.ts";
import { conditionalWritesUnsupported } from "../errors.ts";
import type { Body } from "../storage.ts";
import { usageOf } from "../usage.ts";
import type { Connection, RequestAttempt } from "./connection.ts";
import { hasStatus } from "./faults.ts";
import { checkBucket } from "./list.ts";
import { locateObject } from "./location.ts";
import { hasWriterTag, type MultipartJob, uploadParts, writerTag } from "./multipart.ts";
import { payload, STREAMED_BYTES } from "./payload.ts";

const PART_BYTES = 16 * MiB;
/** S3 allows 10,000 parts, so their size doubles this often. */
const PARTS_PER_DOUBLING = 1000;

/** Regroups a body into parts without copying it. An empty body is one empty part. */
async function* partsOf(body: Body): AsyncGenerator<Uint8Array[]> {
  let part: Uint8Array[] = [];
  let [parts, capacity] = [0, PART_BYTES];
  for await (let chunk of body instanceof Uint8Array ? [body] : body) {
    while (chunk.length > capacity) {
      yield [...part, chunk.subarray(0, capacity)];
      chunk = chunk.subarray(capacity);
      part = [];
      capacity = PART_BYTES * 2 ** Math.floor(++parts / PARTS_PER_DOUBLING);
    }
    part.push(chunk);
    capacity -= chunk.length;
  }
  yield part;
}

export async function writeObject(
  s3: Connection,
  url: string,
  body: Body,
  signal?: AbortSignal,
): Promise<void> {
  const location = locateObject(url);
  const rest = partsOf(body);
  try {
    // Up to two parts go as one request, where multipart would take four.
    const head: Uint8Array[][] = [];
    while (head.length < 3) {
      signal?.throwIfAborted();
      const next = await rest.next();
      if (next.done) break;
      head.push(next.value);
    }
    if (head.length === 3) {
      const parts = chain(head, rest);
      return await uploadParts(s3, { operation: "write", url, parts, sendPart: partSender(s3, url), signal });
    }
    const pieces = head.flat();
    const send = async (attempt: RequestAttempt) => {
      // MinIO invites a body for a missing bucket and then hangs up in the middle of it, which loses its answer.
      if (attempt.isRetry && totalLength(pieces) >= STREAMED_BYTES) await checkBucket(s3, url, signal);
      return s3.client.send(
        new PutObjectCommand({ ...location, ...payload(pieces, attempt.moved) }),
        attempt.options,
      );
    };
    await s3.request("write", url, send, { signal });
    usageOf("write").bytes += totalLength(pieces);
  } finally {
    await rest.return(undefined);
  }
}

async function* chain<T>(head: T[], rest: AsyncIterable<T>): AsyncGenerator<T> {
  while (head.length > 0) yield head.shift()!;
  yield* rest;
}

function partSender(s3: Connection, url: string): MultipartJob<Uint8Array[]>["sendPart"] {
  return async (pieces, target, signal) => {
    const send = (attempt: RequestAttempt) =>
      s3.client.send(
        new UploadPartCommand({ ...target, ...payload(pieces, attempt.moved) }),
        attempt.options,
      );
    const { ETag } = await s3.request("write", url, send, { signal });
    usageOf("write").bytes += totalLength(pieces);
    return ETag;
  };
}

/** A retry can be refused because of the caller's own first attempt. The bytes may be equal, so a tag decides. */
export async function createObject(s3: Connection, url: string, body: Uint8Array): Promise<boolean> {
  const input = { ...locateObject(url), IfNoneMatch: "*", Metadata: writerTag() };
  let retried = false;
  try {
    await s3.request("write", url, (attempt) => {
      retried = attempt.isRetry;
      return s3.client.send(
        new PutObjectCommand({ ...input, ...payload([body], attempt.moved) }),
        attempt.options,
      );
    });
    usageOf("write").bytes += body.length;
    return true;
  } catch (error) {
    if (hasStatus(error, 412)) return retried && hasWriterTag(s3, url, input.Metadata);
    throw hasStatus(error, 501) ? conditionalWritesUnsupported(url) : error;
  }
}
