import type { Context } from "headrace";

type Settings = Context<{ index: string; passages: number }>;

interface Passage {
  topic: string;
  text: string;
  embedding: number[];
}

/** Holds the index in memory, once for each instance, and searches all of it for every question. */
export class Retriever {
  passages: Passage[] = [];

  async setup(ctx: Settings) {
    const read = async (name: string) =>
      new TextDecoder().decode(await ctx.open(`${ctx.args.index}/${name}`).read());
    for (const { path } of JSON.parse(await read("_SUCCESS")).files) {
      for (const line of (await read(path)).trimEnd().split("\n")) this.passages.push(JSON.parse(line));
    }
  }

  call({ question, embedding }: { question: string; embedding: Float32Array }, ctx: Settings) {
    const nearest = this.passages
      .map((passage) => ({
        passage,
        score: embedding.reduce((sum, x, at) => sum + x * passage.embedding[at]!, 0),
      }))
      .sort((a, b) => b.score - a.score)
      .slice(0, ctx.args.passages)
      .map(({ passage }) => passage);
    return {
      question,
      sources: nearest.map((passage) => passage.topic),
      prompt: `Notes:\n${nearest.map((passage) => passage.text).join("\n")}\n\nQuestion: ${question}`,
    };
  }
}
