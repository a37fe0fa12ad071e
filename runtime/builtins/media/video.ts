import type { Row } from "../../arrow/model.ts";
import type { StageFunction } from "../../protocol/stage-function.ts";
import type { VideoFramesArgs } from "../../spec/builtins/media.ts";
import { findProgram } from "../programs.ts";
import { decode, type Decoding } from "./ffmpeg.ts";
import { framesOf } from "./frames.ts";
import { withoutMedia } from "./source.ts";

export function videoFrames(): StageFunction<Row, VideoFramesArgs> {
  let decoding: Decoding;
  return {
    setup({ args, stage }) {
      decoding = { ffmpeg: findProgram("ffmpeg", stage), track: "video", output: outputOptions(args) };
    },

    async *call(row, ctx) {
      const { column, output, fps } = ctx.args;
      const kept = withoutMedia(row, column);
      let frame = 0;
      for await (const pixels of framesOf(decode(row, decoding, ctx))) {
        yield { ...kept, frame, seconds: frame / fps, [output]: pixels };
        frame++;
      }
    },
  };
}

function outputOptions({ fps, width, height, fit, maxFrames }: VideoFramesArgs): string[] {
  // Rounding up picks the frame that is on screen at each instant, and gives the shortest clip one frame.
  const filters = ["setpts=PTS-STARTPTS", `fps=${fps}:round=up`];
  if (width && height) {
    const aspect = `(${width}/${height}/sar)`;
    if (fit === "cover") filters.push(`crop='min(iw,ih*${aspect})':'min(ih,iw/${aspect})'`);
    filters.push(`scale=${width}:${height}:flags=bilinear`);
  }
  const limit = maxFrames === undefined ? [] : ["-frames:v", String(maxFrames)];
  return ["-vf", filters.join(), ...limit, "-pix_fmt", "rgb24", "-c:v", "ppm", "-f", "image2pipe"];
}
