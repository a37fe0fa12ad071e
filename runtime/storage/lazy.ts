import type { Storage } from "./storage.ts";

/** Calls `open` at the first request, so that a job which makes none never loads the store's client library. */
export function lazyStorage(open: () => Promise<Storage>): Storage {
  let loading: Promise<Storage> | undefined;
  const load = () => (loading ??= open());
  return {
    read: async (...args) => (await load()).read(...args),
    async *stream(...args) {
      yield* (await load()).stream(...args);
    },
    write: async (...args) => (await load()).write(...args),
    create: async (...args) => (await load()).create(...args),
    stat: async (...args) => (await load()).stat(...args),
    async *list(...args) {
      yield* (await load()).list(...args);
    },
    move: async (...args) => (await load()).move(...args),
    remove: async (...args) => (await load()).remove(...args),
    removeFolder: async (...args) => (await load()).removeFolder(...args),
    removeUnfinished: async (...args) => (await load()).removeUnfinished(...args),
  };
}
