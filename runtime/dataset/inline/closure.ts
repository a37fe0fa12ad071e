import { type Runtime, Session } from "node:inspector";
import { fileURLToPath } from "node:url";
import type { AnyFunction } from "./values.ts";

const SLOT = "headrace.closure";

/**
 * Looks into functions' closures, which only the inspector can. The session is within this thread: it opens no
 * port, and answers each request before `post` returns.
 */
export class Closures {
  readonly #session = new Session();
  /** Values cross between the program and the inspector here. */
  readonly #slot: { value?: unknown } = {};
  readonly #slotId: string;
  readonly #scripts = new Map<string, string>();

  constructor() {
    this.#session.connect();
    Reflect.set(globalThis, Symbol.for(SLOT), this.#slot);
    const expression = `globalThis[Symbol.for("${SLOT}")]`;
    this.#slotId = this.#ask<Runtime.EvaluateReturnType>("Runtime.evaluate", { expression }).result.objectId!;
    Reflect.deleteProperty(globalThis, Symbol.for(SLOT));
  }

  /** The variables of these names that a function can see. Globals are not among them. */
  variablesOf(fn: AnyFunction, names: string[]): Map<string, unknown> {
    const found = new Map<string, unknown>();
    if (names.length === 0) return found;
    const scopes = this.#internal(fn, "[[Scopes]]")?.objectId;
    for (const { value: scope } of scopes ? this.#propertiesOf(scopes).result : []) {
      if (!scope?.objectId || scope.description === "Global") continue;
      for (const { name, value } of this.#propertiesOf(scope.objectId).result)
        if (value && names.includes(name) && !found.has(name)) found.set(name, this.#fetch(value));
    }
    return found;
  }

  /** The path of the script that defines a function, or a name such as `node:fs`. */
  fileOf(fn: AnyFunction): string {
    const location = this.#internal(fn, "[[FunctionLocation]]")?.value as { scriptId: string } | undefined;
    if (!location) return "";
    if (!this.#scripts.has(location.scriptId)) this.#listScripts();
    const url = this.#scripts.get(location.scriptId) ?? "";
    return url.startsWith("file:") ? fileURLToPath(url) : url;
  }

  close(): void {
    this.#session.disconnect();
  }

  #listScripts(): void {
    this.#session.on("Debugger.scriptParsed", ({ params }) => this.#scripts.set(params.scriptId, params.url));
    this.#ask("Debugger.enable");
    this.#ask("Debugger.disable");
    this.#session.removeAllListeners("Debugger.scriptParsed");
  }

  #internal(fn: AnyFunction, name: string): Runtime.RemoteObject | undefined {
    this.#slot.value = fn;
    const { objectId } = this.#call("function () { return this.value; }");
    return this.#propertiesOf(objectId!).internalProperties?.find((one) => one.name === name)?.value;
  }

  #fetch({ objectId, value, unserializableValue }: Runtime.RemoteObject): unknown {
    this.#call("function (value) { this.value = value; }", { objectId, value, unserializableValue });
    return this.#slot.value;
  }

  #call(functionDeclaration: string, ...args: Runtime.CallArgument[]): Runtime.RemoteObject {
    const request = { objectId: this.#slotId, functionDeclaration, arguments: args };
    return this.#ask<Runtime.CallFunctionOnReturnType>("Runtime.callFunctionOn", request).result;
  }

  #propertiesOf(objectId: string): Runtime.GetPropertiesReturnType {
    return this.#ask("Runtime.getProperties", { objectId, ownProperties: true });
  }

  #ask<Answer>(method: string, params: object = {}): Answer {
    let answer: { error: Error | null; result: unknown } | undefined;
    this.#session.post(method, params, (error, result) => (answer = { error, result }));
    if (!answer || answer.error) throw answer?.error ?? new Error(`The inspector did not answer ${method}.`);
    return answer.result as Answer;
  }
}
