import { afterEach, expect, test, vi } from "vitest";
import { commandWith } from "./same-command.ts";

afterEach(() => void vi.unstubAllEnvs());

test.each([
  [["job.yaml", "--cpus", "2"], "job.yaml --cpus 2"],
  [["--on-change", "refuse", "job.yaml", "--on-change=redo"], "job.yaml"],
  [["it's $HOME.yaml"], `'it'\\''s $HOME.yaml'`],
  [["a.yaml", "--set", "stages.m.map.with.scale=2"], "a.yaml --set stages.m.map.with.scale=2"],
  [["a.yaml", "--set", "stages.m.map.with.apiKey=abc"], "a.yaml --set 'stages.m.map.with.apiKey=…'"],
  [["a.yaml", "--set=stages.m.map.with={token: abc}"], "a.yaml '--set=stages.m.map.with=…'"],
  [["keys.yaml", "--state-dir=keys"], "keys.yaml --state-dir=keys"],
])("%j is repeated as %s", (args, expected) => {
  vi.stubEnv("npm_command", "");
  expect(commandWith("run", args)("keep")).toBe(`headrace run ${expected} --on-change keep`);
});
