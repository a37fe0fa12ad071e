// Stops work at a chosen one of the changes that it makes to a store.
import { AsyncLocalStorage } from "node:async_hooks";
import { expect, vi } from "vitest";
import { storageFor } from "../../../runtime/storage/registry.ts";

/** Called before each change that a run makes to the store. */
const gates = new AsyncLocalStorage<(url: string) => Promise<void>>();

/** Makes the changes to this store count as steps, until mocks are restored. */
export function watchChanges(url: string): void {
  const storage = storageFor(url);
  for (const method of ["write", "move", "remove", "removeFolder"] as const) {
    const real = storage[method].bind(storage) as (...args: unknown[]) => Promise<void>;
    vi.spyOn(storage, method).mockImplementation(async (...args: unknown[]) => {
      await gates.getStore()?.(String(args[0]));
      return real(...args);
    });
  }
}

/** Lets `work` make so many changes, and then calls `fault` before each. Renewals of a claim are no steps. */
export function withFault<T>(steps: number, fault: () => Promise<void>, work: () => Promise<T>): Promise<T> {
  return gates.run(async (url) => {
    if (!url.endsWith("/_claim")) steps--;
    if (steps < 0) await fault();
  }, work);
}

/** Whether `work` got as far as the crash. */
export async function crashAt(steps: number, work: () => Promise<void>): Promise<boolean> {
  const crash = new Error("crash");
  return withFault(steps, () => Promise.reject(crash), work).then(
    () => false,
    (error: unknown) => error === crash || Promise.reject(error),
  );
}

/** Tries step 0, 1, 2 and so on, several at a time, until one says that there are no more. */
export async function eachStep(attempt: (step: number) => Promise<boolean>): Promise<void> {
  const reached: boolean[] = [];
  while (reached.every(Boolean))
    reached.push(
      ...(await Promise.all([0, 1, 2, 3, 4, 5].map((offset) => attempt(reached.length + offset)))),
    );
  expect(reached.indexOf(false)).toBeGreaterThan(5);
}
