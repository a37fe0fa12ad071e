import { expect, test, vi } from "vitest";
import { openBuiltin } from "../../support/models/builtins.ts";
import { startLlama } from "../../support/models/llama.ts";

test("llm.chat speaks to llama.cpp, with its key and its errors", async () => {
  const server = { url: await startLlama("--api-key", "made-up-key"), model: "smollm" };
  vi.stubEnv("TEST_LLM_KEY", "made-up-key");
  const chat = await openBuiltin("llm.chat", {
    ...server,
    apiKeyEnv: "TEST_LLM_KEY",
    temperature: 0,
    maxTokens: 16,
  });
  expect(await chat.map({ prompt: "What is the capital of France?" })).toEqual({
    response: expect.stringContaining("Paris"),
  });
  await expect(chat.map({ prompt: "word ".repeat(2000) })).rejects.toThrow(/answered 400: .*context/);

  const keyless = await openBuiltin("llm.chat", server);
  await expect(keyless.map({ prompt: "Hello" })).rejects.toThrow(/answered 401: .*with.apiKeyEnv/);
});

test("llm.embed gives each row the vector that llama.cpp gives its text alone", async () => {
  // With a cache for each slot, the server's vector for a text depends on the rest of its batch.
  const url = await startLlama("--kv-unified", "--embeddings", "--pooling", "mean");
  const embed = await openBuiltin("llm.embed", { url, model: "smollm", keepInput: true });
  const rows = await embed.mapBatch(["The wheel turns.", "Ça marche 😀", "7"].map((text) => ({ text })));
  expect(rows).toHaveLength(3);
  for (const { text, embedding } of rows) {
    const reply = await fetch(`${url}/embeddings`, { method: "POST", body: JSON.stringify({ input: text }) });
    const [alone] = ((await reply.json()) as { data: { embedding: number[] }[] }).data;
    const cosine = alone!.embedding.reduce(
      (sum, value, at) => sum + value * (embedding as Float32Array)[at]!,
      0,
    );
    expect(cosine).toBeCloseTo(1, 3);
  }
});
