import { createHmac, timingSafeEqual } from "node:crypto";

// A connection carries one request at a time. A request is a header, followed for a `put` by the partition.
// Its reply is a size, or `REFUSED`, followed for a `get` by the partition.

const VERSION = 1;
const OPERATIONS = ["get", "put"] as const;
const AT = { version: 0, operation: 1, size: 2, nameLength: 8, name: 9, signature: 96 };
const SIZE_BYTES = 6;

export const REQUEST_BYTES = 128;
export const REPLY_BYTES = 8;
/** The object store does not have the partition, or will not take it. */
export const REFUSED = -1;

export interface Request {
  operation: (typeof OPERATIONS)[number];
  name: string;
  /** The size in bytes of the partition that follows a `put`. */
  size: number;
}

/** The key that workers get. It opens the job's partitions, but not its driver. */
export function partitionKey(token: string): string {
  return createHmac("sha256", token).update("headrace partitions").digest("hex");
}

/** The key itself is never sent, since a lost pod's address may by now be a stranger's. */
function signatureOf(header: Buffer, key: string): Buffer {
  return createHmac("sha256", key).update(header.subarray(0, AT.signature)).digest();
}

export function encodeRequest({ operation, name, size }: Request, key: string): Buffer {
  const header = Buffer.alloc(REQUEST_BYTES);
  header[AT.version] = VERSION;
  header[AT.operation] = OPERATIONS.indexOf(operation);
  header.writeUIntLE(size, AT.size, SIZE_BYTES);
  header[AT.nameLength] = header.write(name, AT.name, AT.signature - AT.name);
  signatureOf(header, key).copy(header, AT.signature);
  return header;
}

/** Gives undefined unless the request is of this version and signed with the key. */
export function decodeRequest(header: Buffer, key: string): Request | undefined {
  const operation = OPERATIONS[header[AT.operation]!];
  const isSigned = timingSafeEqual(signatureOf(header, key), header.subarray(AT.signature));
  if (!isSigned || !operation || header[AT.version] !== VERSION) return undefined;
  const name = header.toString("utf8", AT.name, AT.name + header[AT.nameLength]!);
  return { operation, name, size: header.readUIntLE(AT.size, SIZE_BYTES) };
}

export function encodeReply(size: number): Buffer {
  const reply = Buffer.allocUnsafe(REPLY_BYTES);
  reply.writeDoubleLE(size);
  return reply;
}

export function decodeReply(reply: Buffer): number {
  return reply.readDoubleLE();
}
