import { randomUUID } from "node:crypto";
import {
  AbortMultipartUploadCommand,
  type CompletedPart,
  CompleteMultipartUploadCommand,
  CreateMultipartUploadCommand,
} from "@aws-sdk/client-s3";
import { mapOrdered } from "../../support/async.ts";
import type { Operation } from "../usage.ts";
import type { Connection, RequestAttempt } from "./connection.ts";
import { hasStatus, S3Error } from "./faults.ts";
import { headObject } from "./list.ts";
import { locateObject, type Location } from "./location.ts";

const PARTS_IN_FLIGHT = 4;
/** A store that is down must not delay the error. `removeFolder` finds what is left. */
const ABORT_MS = 5000;
const WRITER_KEY = "headrace-writer";

/** Metadata by which a writer knows its own object, when the reply that said so was lost. */
export function writerTag(): Record<string, string> {
  return { [WRITER_KEY]: randomUUID() };
}

export async function hasWriterTag(
  s3: Connection,
  url: string,
  tag: Record<string, string>,
): Promise<boolean> {
  return (await headObject(s3, url))?.Metadata?.[WRITER_KEY] === tag[WRITER_KEY];
}

export type Upload = Location & { UploadId: string | undefined };

export async function abortUpload(s3: Connection, upload: Upload, signal?: AbortSignal): Promise<void> {
  const send = ({ options }: RequestAttempt) =>
    s3.client.send(new AbortMultipartUploadCommand(upload), options);
  await s3
    .request("remove", `s3://${upload.Bucket}/${upload.Key}`, send, { signal })
    .catch((error: unknown) => {
      if (!hasStatus(error, 404)) throw error;
    });
}

export interface MultipartJob<Part> {
  operation: Operation;
  url: string;
  parts: Iterable<Part> | AsyncIterable<Part>;
  /** Resolves to the part's ETag. */
  sendPart: (
    part: Part,
    target: Upload & { PartNumber: number },
    signal: AbortSignal,
  ) => Promise<string | undefined>;
  signal?: AbortSignal;
}

/** Makes an object of parts, several at a time. It appears whole, or the upload is dropped. */
export async function uploadParts<Part>(s3: Connection, job: MultipartJob<Part>): Promise<void> {
  const { operation, url, parts, sendPart } = job;
  const failed = new AbortController();
  const signal = job.signal ? AbortSignal.any([job.signal, failed.signal]) : failed.signal;
  const location = locateObject(url);
  const Metadata = writerTag();
  const begin = ({ options }: RequestAttempt) =>
    s3.client.send(new CreateMultipartUploadCommand({ ...location, Metadata }), options);
  const upload = { ...location, UploadId: (await s3.request(operation, url, begin, { signal })).UploadId };
  const Parts: CompletedPart[] = [];
  let started = 0;
  const send = async (part: Part) => {
    const PartNumber = ++started;
    return { PartNumber, ETag: await sendPart(part, { ...upload, PartNumber }, signal) };
  };
  const complete = ({ options }: RequestAttempt) =>
    s3.client.send(new CompleteMultipartUploadCommand({ ...upload, MultipartUpload: { Parts } }), options);
  try {
    for await (const part of mapOrdered(parts, PARTS_IN_FLIGHT, send)) Parts.push(part);
    await s3.request(operation, url, complete, { signal, slow: true }).catch(async (error: unknown) => {
      // After a lost reply the upload is gone, because it has become the object.
      if (!(error instanceof S3Error && (await hasWriterTag(s3, url, Metadata)))) throw error;
    });
  } catch (error) {
    failed.abort(error);
    await abortUpload(s3, upload, AbortSignal.timeout(ABORT_MS)).catch(() => {});
    throw error;
  }
}
