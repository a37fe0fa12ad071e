/** The finaliser of MurmurHash3: each input bit reaches every output bit. */
export function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}

/** Folds a 32-bit word into a hash. Journals rely on it: its values must never change. */
export function mix(hash: number, word: number): number {
  return scramble((Math.imul(hash, 0x9e3779b1) + word + 0x7f4a7c15) | 0) >>> 0;
}

/** Folds in any safe integer. */
export function mixInteger(hash: number, value: number): number {
  return mix(mix(hash, value >>> 0), Math.floor(value / 2 ** 32));
}

export function mixText(hash: number, text: string): number {
  let mixed = hash;
  for (let at = 0; at < text.length; at++) mixed = mix(mixed, text.charCodeAt(at));
  return mixed;
}

/** Where `index` goes in the permutation of 0 up to `size` that `key` chooses: a Feistel network, cycle-walked. */
export function permute(index: number, size: number, key: number): number {
  const bits = Math.max(2, Math.ceil(Math.log2(size) / 2));
  const mask = 2 ** bits - 1;
  let value = index;
  do {
    let [left, right] = [value >>> bits, value & mask];
    for (let round = 0; round < 6; round++)
      [left, right] = [right, left ^ (mix(mix(key, round), right) & mask)];
    value = left * 2 ** bits + right;
  } while (value >= size);
  return value;
}
