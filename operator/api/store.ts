import type { KubeObject } from "./resources.ts";

const version = (object: KubeObject) => BigInt(object.metadata.resourceVersion ?? 0);

/**
 * A copy of some of the cluster's objects, grouped by the job that they belong to. It takes the answers to
 * our own writes too, so that a pass never acts on a state from before the previous pass.
 */
export class Store<T extends KubeObject> {
  readonly #groups = new Map<string, Map<string, T>>();
  readonly #groupOf: (object: T) => string;
  readonly #onChange: (group: string) => void;
  /** How far the watch has come. */
  #version = 0n;

  constructor(groupOf: (object: T) => string, onChange: (group: string) => void) {
    this.#groupOf = groupOf;
    this.#onChange = onChange;
  }

  group(group: string): T[] {
    return [...(this.#groups.get(group)?.values() ?? [])];
  }

  all(): T[] {
    return [...this.#groups.values()].flatMap((members) => [...members.values()]);
  }

  /** Takes the answer to a write, unless the watch is already past it: the object may since have gone. */
  written(object: T): void {
    if (version(object) > this.#version) this.#put(object);
  }

  watched(type: string, object: T): void {
    this.#version = version(object);
    if (type === "DELETED") this.#remove(object);
    else if (type !== "BOOKMARK") this.#put(object);
  }

  listed(objects: T[], resourceVersion: string): void {
    this.#version = BigInt(resourceVersion);
    const present = new Set(objects.map((object) => object.metadata.uid));
    for (const old of this.all()) {
      if (!present.has(old.metadata.uid) && version(old) <= this.#version) this.#remove(old);
    }
    for (const object of objects) this.#put(object);
  }

  #put(object: T): void {
    const group = this.#groupOf(object);
    const members = this.#groups.get(group) ?? new Map<string, T>();
    const known = members.get(object.metadata.name ?? "");
    if (known && version(known) >= version(object)) return;
    this.#groups.set(group, members.set(object.metadata.name ?? "", slim(object)));
    this.#onChange(group);
  }

  #remove(object: T): void {
    const group = this.#groupOf(object);
    const members = this.#groups.get(group);
    const name = object.metadata.name ?? "";
    if (!members || members.get(name)?.metadata.uid !== object.metadata.uid) return;
    members.delete(name);
    if (members.size === 0) this.#groups.delete(group);
    this.#onChange(group);
  }
}

/** Drops the bookkeeping of `kubectl apply`, which is often most of an object. */
export function slim<T extends KubeObject>(object: T): T {
  delete object.metadata.managedFields;
  delete object.metadata.annotations?.["kubectl.kubernetes.io/last-applied-configuration"];
  return object;
}
