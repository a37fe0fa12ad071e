import type { Row } from "../../data/types/model.ts";
import type { StageFunction } from "../../protocol/stage-function.ts";
import type { AudioDecodeArgs } from "../../spec/builtins/media.ts";
import { collect } from "../../storage/bytes.ts";
import { formatBytes, GiB } from "../../support/units.ts";
import { findProgram } from "../programs.ts";
import { decode, type Decoding } from "./ffmpeg.ts";
import { withoutMedia } from "./source.ts";

const MAX_ROW_BYTES = GiB;

export function audioDecode(): StageFunction<Row, AudioDecodeArgs> {
  let decoding: Decoding;
  return {
    setup({ args, stage }) {
      // Left alone, ffmpeg's mix of two channels in floats is their sum times 0.707, which can pass 1.
      const output = ["-af", `aresample=${args.sampleRate}:rematrix_maxval=1`, "-ac", "1", "-f", "f32le"];
      decoding = {
        ffmpeg: findProgram("ffmpeg", stage),
        track: "audio",
        output,
        bytesPerSecond: 4 * args.sampleRate,
      };
    },

    async call(row, ctx) {
      const { column, output, sampleRate, maxSeconds } = ctx.args;
      const allowedBytes = 4 * Math.ceil(maxSeconds * sampleRate);
      const bytes = await collect(decode(row, decoding, ctx), Math.min(allowedBytes, MAX_ROW_BYTES));
      if (!bytes) {
        throw new Error(
          allowedBytes <= MAX_ROW_BYTES
            ? `The recording is longer than ${maxSeconds} s. Raise with.maxSeconds, or split the recording.`
            : `The samples take over ${formatBytes(MAX_ROW_BYTES)}. Lower with.sampleRate, or split the recording.`,
        );
      }
      return { ...withoutMedia(row, column), [output]: new Float32Array(bytes.buffer, 0, bytes.length / 4) };
    },
  };
}
