import { Readable } from "node:stream";
import { expect, test, vi } from "vitest";
import { openBuiltin, scratchFolder } from "../../../test/support/models/builtins.ts";
import { framesOf } from "./frames.ts";

const stream = Buffer.from(`P6\n2 1\n255\nP6\n\n\n\nP6\n1 12\n255\n${"x".repeat(36)}`);

test("frames are the same wherever the pipe cuts them", async () => {
  for (let size = 1; size <= stream.length; size++) {
    const chunks = Array.from({ length: Math.ceil(stream.length / size) }, (_, at) =>
      stream.subarray(at * size, (at + 1) * size),
    );
    const frames = await Array.fromAsync(framesOf(Readable.from(chunks)));
    expect(frames.map((frame) => [frame.shape, Buffer.from(frame).toString()])).toEqual([
      [[1, 2, 3], "P6\n\n\n\n"],
      [[12, 1, 3], "x".repeat(36)],
    ]);
  }
});

test("half a frame is an error", async () => {
  await expect(Array.fromAsync(framesOf(Readable.from([stream.subarray(0, -1)])))).rejects.toThrow(
    /middle of a frame/,
  );
});

test.each(["video.frames", "audio.decode"])(
  "%s names a missing ffmpeg before its first row",
  async (name) => {
    vi.stubEnv("PATH", scratchFolder());
    await expect(openBuiltin(name)).rejects.toThrow(/"subject" needs ffmpeg, which is not on the PATH/);
    vi.unstubAllEnvs();
  },
);
