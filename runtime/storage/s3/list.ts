import {
  HeadBucketCommand,
  HeadObjectCommand,
  type HeadObjectOutput,
  ListObjectsV2Command,
} from "@aws-sdk/client-s3";
import type { ObjectInfo } from "../storage.ts";
import { folderPrefix, isFolderUrl } from "../url.ts";
import type { Connection, RequestAttempt } from "./connection.ts";
import { faultOf, hasStatus } from "./faults.ts";
import { locate } from "./location.ts";

/** Stores differ in whether a listing quotes its ETags, and a proxy may weaken them. */
export function versionOf(etag: string | undefined): string {
  return (etag ?? "").replace(/^W\/|"/g, "");
}

/** Throws if the bucket is missing. */
export async function checkBucket(s3: Connection, url: string, signal?: AbortSignal): Promise<void> {
  const { Bucket } = locate(url);
  if (s3.knownBuckets.has(Bucket)) return;
  const head = ({ send }: RequestAttempt) =>
    send(new HeadBucketCommand({ Bucket })).catch((error: unknown) => {
      const { status } = faultOf(error);
      if (status === 404) throw Object.assign(error as Error, { name: "NoSuchBucket" });
      // Keys may be allowed a bucket's objects and not the bucket.
      if (status !== 403) throw error;
    });
  await s3.request("stat", url, head, { signal });
}

export async function headObject(s3: Connection, url: string): Promise<HeadObjectOutput | undefined> {
  const location = locate(url);
  try {
    if (!isFolderUrl(url))
      return await s3.request("stat", url, ({ send }) => send(new HeadObjectCommand(location)));
  } catch (error) {
    if (!hasStatus(error, 404)) throw error;
  }
  // A reply to HEAD has no body, so its 404 does not say whether the key or the bucket is missing.
  await checkBucket(s3, url);
  return undefined;
}

export async function statObject(s3: Connection, url: string): Promise<ObjectInfo | undefined> {
  const head = await headObject(s3, url);
  return head && { url, size: head.ContentLength ?? 0, version: versionOf(head.ETag) };
}

/** Every key below a folder, with the empty ones that consoles make to stand for folders. */
export async function* listKeys(
  s3: Connection,
  folder: string,
  namePrefix: string,
  signal?: AbortSignal,
): AsyncGenerator<ObjectInfo[]> {
  const { Bucket, Key } = locate(folderPrefix(folder));
  let ContinuationToken: string | undefined;
  do {
    // XML cannot carry every key, hence the encoding.
    const input = { Bucket, Prefix: Key + namePrefix, ContinuationToken, EncodingType: "url" } as const;
    const page = await s3.request("list", folder, ({ send }) => send(new ListObjectsV2Command(input)), {
      signal,
    });
    const decode = (key: string) => (page.EncodingType ? decodeURIComponent(key.replaceAll("+", " ")) : key);
    yield (page.Contents ?? []).map((object) => ({
      url: `s3://${Bucket}/${decode(object.Key!)}`,
      size: object.Size ?? 0,
      version: versionOf(object.ETag),
    }));
    ContinuationToken = page.IsTruncated ? page.NextContinuationToken : undefined;
  } while (ContinuationToken);
}

export async function* listObjects(...args: Parameters<typeof listKeys>): AsyncGenerator<ObjectInfo[]> {
  for await (const page of listKeys(...args)) {
    const objects = page.filter(({ url }) => !url.endsWith("/"));
    if (objects.length > 0) yield objects;
  }
}
