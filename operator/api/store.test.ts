import { expect, test } from "vitest";
import { Store } from "./store.ts";

const pod = (version: number, uid = "a") => ({
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "pod", uid, resourceVersion: String(version) },
});
const newStore = () =>
  new Store<ReturnType<typeof pod>>(
    () => "job",
    () => {},
  );

test("our own write is seen at once, and a late watch event or list does not undo it", () => {
  const store = newStore();
  store.written(pod(5));
  store.watched("ADDED", pod(4));
  store.listed([], "4");
  expect(store.all()).toEqual([pod(5)]);
});

test("the answer to a write does not bring back an object that has gone", () => {
  const store = newStore();
  store.watched("DELETED", pod(6));
  store.written(pod(5));
  expect(store.all()).toEqual([]);
});

test("a new list drops what was deleted while the watch was down, but a namesake's deletion drops nothing", () => {
  const store = newStore();
  store.written(pod(5, "new"));
  store.watched("DELETED", pod(4, "old"));
  expect(store.all()).toHaveLength(1);
  store.listed([], "9");
  expect(store.all()).toEqual([]);
});
