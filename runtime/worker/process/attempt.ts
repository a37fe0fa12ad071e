import { columnsOf } from "../../data/convert/table.ts";
import type { Columns } from "../../data/types/model.ts";
import type { AttemptFailure, AttemptMessage } from "../../protocol/messages.ts";
import type { Attempt, StagedFile } from "../../protocol/work.ts";
import type { CallRange } from "../../protocol/worker-channel.ts";
import { JobError, toFailure } from "../../support/errors.ts";
import { describeThrown } from "../../support/user-code.ts";
import { type Chunk, type Operator, RowError, tableOf } from "../chunk.ts";
import { describeOrigin } from "../failures/bad-rows.ts";
import { type Host, Scope } from "../operators/scope.ts";
import { rewrite, Sink } from "../operators/sink.ts";
import { Source } from "../operators/source.ts";
import { Output, REPLAY_COMPLETE } from "../partitions/output.ts";
import { Diverged, MustRestart } from "../resume/compare.ts";
import { buildChain } from "./chain.ts";
import type { Functions } from "./functions.ts";
import { fetchInputs, InputsLost } from "./inputs.ts";

/** The reason of a signal whose attempt the driver stopped, or that is over. */
const STOPPED = new DOMException("The task was stopped.", "AbortError");

/** One attempt, from its first read to its last message. */
export class Execution {
  readonly scope: Scope;
  isComputing = false;
  readonly #functions: Pick<Functions, "of">;
  #source: Source | undefined;
  #sink: Sink | undefined;

  constructor(host: Host, attempt: Attempt, functions: Pick<Functions, "of">) {
    this.scope = new Scope(host, attempt);
    this.#functions = functions;
  }

  abort(): void {
    this.scope.stop(STOPPED);
  }

  /** Fetches at once, and computes after `turn`. A stop ends it even if a user's call never returns. */
  async run(turn: Promise<void> | undefined): Promise<AttemptMessage> {
    const { scope } = this;
    const attempt = scope.attempt.id;
    try {
      const result = await new Promise<{ files: StagedFile[]; schema?: Columns }>((resolve, reject) => {
        scope.onStop(() => reject(scope.signal.reason));
        this.#compute(turn).then(resolve, reject);
      });
      return { kind: "finished", attempt, usage: scope.meter.usage(), ...result };
    } catch (error) {
      scope.stop(STOPPED);
      if (error === REPLAY_COMPLETE)
        return { kind: "finished", attempt, usage: scope.meter.usage(), files: [] };
      void this.#sink?.abort();
      return { kind: "failed", attempt, failure: await this.#failureOf(error) };
    } finally {
      scope.computed.resolve();
    }
  }

  async #compute(turn: Promise<void> | undefined): Promise<{ files: StagedFile[]; schema?: Columns }> {
    const { scope } = this;
    const { stage, meter } = scope;
    const first = stage.steps[0]!;
    const last = stage.steps.at(-1)!;
    const inputs = fetchInputs(scope);
    inputs.catch((error: unknown) => scope.stop(error));
    if (first.kind === "read") this.#source = new Source(scope, first);
    const loading = this.#functions.of(stage);
    if (turn) this.#source?.prefetch();
    const [functions] = await Promise.all([loading, turn]);
    scope.signal.throwIfAborted();
    this.isComputing = true;
    if (turn) scope.host.report({ kind: "computing", attempt: scope.attempt.id });
    meter.running.start();
    meter.steps[0]!.inside.start();
    if (first.kind === "serve") return (await import("../operators/serve.ts")).serve(scope, first, inputs);
    if (first.kind === "rewrite") return { files: await rewrite(scope, first) };

    const end =
      last.kind === "write" ? (this.#sink = new Sink(scope, last)) : new Output(scope, this.#source?.history);
    const { head, transforms } = buildChain(scope, functions, end);
    const { host, attempt } = scope;
    const blame = (calls?: CallRange) => host.report({ kind: "computing", attempt: attempt.id, calls });
    host.watch.follow(transforms, blame, attempt.crashedCalls.length > 0);
    if (this.#source) await this.#source.feed(head);
    else await this.#feed(await meter.fetching.during(() => inputs), head);
    await scope.skips.flush();
    return { files: this.#sink?.files ?? [], schema: end.schema };
  }

  async #feed(chunks: Chunk[], chain: Operator): Promise<void> {
    const columns = chunks[0] && columnsOf(tableOf(chunks[0]));
    for (let chunk = chunks.shift(); chunk; chunk = chunks.shift()) {
      await this.scope.yieldTurn();
      if (chunk.origins.length > 0) await chain.push(chunk);
    }
    await chain.end(columns);
  }

  async #failureOf(error: unknown): Promise<AttemptFailure> {
    if (error === STOPPED) return { type: "aborted" };
    if (error instanceof InputsLost) return { type: "inputLost", inputs: error.inputs };
    if (error instanceof Diverged) return { type: "diverged", index: error.index, difference: error.message };
    if (error instanceof MustRestart) {
      const { message: cause, call } = error;
      return { type: "crash", cause, call: call && { ...call, cause, timedOut: false } };
    }
    const { plan, codeDir } = this.scope.host.context;
    let explained = error;
    if (error instanceof RowError) {
      explained = new JobError(
        error.reason,
        `${error.message} (At ${await describeOrigin(plan, error.origin)}.)`,
      );
    } else if (!(error instanceof JobError)) {
      explained = new Error(`Stage "${this.scope.stage.name}" failed: ${describeThrown(error, codeDir)}`);
    }
    return { type: "error", failure: toFailure(explained) };
  }
}
