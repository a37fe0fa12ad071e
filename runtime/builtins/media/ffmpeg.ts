import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Row } from "../../arrow/model.ts";
import type { EngineContext } from "../../protocol/stage-function.ts";
import { type MediaSource, openSource } from "./source.ts";

const MAX_LOG_CHARS = 8192;

/** Containers that hold their own data. Playlists and scripts, which name other files, are left out. */
const FORMATS =
  "mov,matroska,avi,flv,mpeg,mpegts,mpegvideo,m4v,h264,hevc,ivf,obu,asf,mxf,nut,dv,rm,gif,apng,yuv4mpegpipe," +
  "wav,w64,mp3,flac,ogg,aac,ac3,eac3,dts,aiff,au,caf,amr,ape,wv,nistsphere";

/** ffmpeg logs these, and then exits with 0 as if the file had ended. */
const CUT_SHORT = /partial file|ended prematurely|ends prematurely/i;

export interface Decoding {
  ffmpeg: string;
  track: "video" | "audio";
  /** Options for the output, which goes to the pipe. */
  output: string[];
}

/** What ffmpeg makes of a row's media. It blocks on its pipe while the caller is not reading. */
export async function* decode(
  row: Row,
  decoding: Decoding,
  ctx: EngineContext<{ column: string }>,
): AsyncGenerator<Buffer> {
  const source = await openSource(row, ctx.args.column, ctx);
  const child = spawn(decoding.ffmpeg, commandLine(source, decoding, ctx.resources.cpu), {
    stdio: ["ignore", "pipe", "pipe"],
    env: { ...process.env, no_proxy: "*" },
    signal: ctx.signal,
    killSignal: "SIGKILL",
  });
  const closed = once(child, "close");
  closed.catch(() => {});
  let log = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => (log = (log + text).slice(-MAX_LOG_CHARS)));
  try {
    yield* child.stdout;
    const [code, signal] = await closed;
    if (source.failure) throw source.failure;
    if (code !== 0 || CUT_SHORT.test(log)) {
      const cause = signal ? `ffmpeg was killed by ${signal}` : causeIn(log, source, decoding);
      throw new Error(`Cannot decode ${source.label}: ${cause}.`);
    }
    if (log)
      ctx.log.warn(`ffmpeg decoded ${source.label} despite damage: ${causeIn(log, source, decoding)}.`);
  } finally {
    child.kill("SIGKILL");
    source.close();
  }
}

function commandLine(source: MediaSource, { track, output }: Decoding, cpus: number): string[] {
  const threads = String(Math.max(1, Math.floor(cpus)));
  return [
    ["-nostdin", "-loglevel", "error", "-filter_threads", threads, "-threads", threads],
    ["-protocol_whitelist", source.protocols, "-format_whitelist", FORMATS, "-i", source.url],
    // A capital V passes over cover art.
    ["-map", track === "video" ? "0:V:0" : "0:a:0", "-threads", "1", ...output, "pipe:1"],
  ].flat();
}

function causeIn(log: string, source: MediaSource, { track }: Decoding): string {
  if (log.includes("matches no streams")) return `it has no ${track} track`;
  if (log.includes("not on whitelist")) return "it is not a self-contained video or audio file";
  if (CUT_SHORT.test(log)) return "the file is cut short";
  const lines = log.replaceAll(`${source.url}: `, "").replaceAll(source.url, source.label).trim().split("\n");
  const said = lines.slice(-3).map((line) => line.replace(/^(\[.*?\] )+/, "").replace(/\.$/, ""));
  return said.join("; ") || "ffmpeg failed without a message";
}
