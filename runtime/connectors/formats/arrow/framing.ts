import type { Schema } from "apache-arrow";
import { Message } from "apache-arrow/ipc/metadata/message";
import { keepEmptyNames } from "../../../data/ipc/ipc.ts";

export const FILE_MAGIC = Buffer.from("ARROW1");
/** A marker of ones, and the length of the header that follows. */
export const PREFIX_BYTES = 8;

/** The library asks for one more piece before it hands over a batch. Given this, it does not lose the batch to damage in the next. */
export const END_OF_MESSAGE = new Uint8Array();

/** It changes the schema, which is of no other use afterwards. */
export function frameSchema(schema: Schema): Buffer {
  keepEmptyNames(schema.fields);
  return frameMessage(Message.from(schema));
}

export function frameMessage(message: Message): Buffer {
  const header = Message.encode(message);
  const framed = Buffer.alloc(PREFIX_BYTES + Math.ceil(header.length / 8) * 8);
  framed.writeInt32LE(-1);
  framed.writeInt32LE(framed.length - PREFIX_BYTES, 4);
  framed.set(header, PREFIX_BYTES);
  return framed;
}

export interface Framed {
  message: Message;
  /** The prefix, the header and the body. */
  bytes: Buffer;
}

/** The messages of a stream, up to its end marker. */
export function messagesOf(stream: Buffer): Framed[] {
  const messages: Framed[] = [];
  for (let at = 0; stream.readInt32LE(at + 4) > 0; at += messages.at(-1)!.bytes.length) {
    const headerEnd = at + PREFIX_BYTES + stream.readInt32LE(at + 4);
    const message = Message.decode(stream.subarray(at + PREFIX_BYTES, headerEnd));
    messages.push({ message, bytes: stream.subarray(at, headerEnd + message.bodyLength) });
  }
  return messages;
}
