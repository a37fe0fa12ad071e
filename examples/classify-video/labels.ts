import type { Context } from "headrace";

interface Frame {
  path: string;
  seconds: number;
  logits_indices: Int32Array;
  logits_scores: Float32Array;
}

export class Labeller {
  names: string[] = [];

  async setup(ctx: Context<{ labels: string }>) {
    this.names = JSON.parse(new TextDecoder().decode(await ctx.open(ctx.args.labels).read()));
  }

  call({ path, seconds, logits_indices, logits_scores }: Frame) {
    return { path, seconds, label: this.names[logits_indices[0]!], score: logits_scores[0] };
  }
}
