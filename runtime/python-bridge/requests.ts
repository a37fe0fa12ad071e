import type { Request } from "../protocol/python-channel.ts";
import type { Context } from "../protocol/stage-function.ts";
import { toFailure } from "../support/errors.ts";
import type { Channel } from "./channel.ts";

/** Does for Python's `ctx` what the real one does. */
export async function serveRequest(message: Request, ctx: Context, channel: Channel): Promise<void> {
  if (message.op === "log") return ctx.log[message.level](message.message);
  const { request } = message;
  try {
    const object = ctx.open(message.url);
    const result = await (message.op === "size" ? object.size() : object.read(message.start, message.end));
    const value = typeof result === "number" ? result : { $: "bytes", ...channel.payload.add([result]) };
    channel.post({ op: "answer", request, value }, 1);
  } catch (error) {
    channel.post({ op: "answer", request, failure: toFailure(error) }, 1);
  }
}
