/** The finaliser of MurmurHash3: each input bit reaches every output bit. */
function scramble(value: number): number {
  let bits = Math.imul(value ^ (value >>> 16), 0x85ebca6b);
  bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
  return bits ^ (bits >>> 16);
}

/** Numbers from 0 up to 1 that depend only on the arguments. Replays rely on it: the sequence must never change. */
export function seededRandom(label: string, row: number, branch: number): () => number {
  let high = 0x243f6a88;
  let low = 0x13198a2e;
  const absorb = (word: number) => {
    high = scramble(high ^ word) + low;
    low = scramble(low + high + 0x9e3779b9);
  };
  for (let at = 0; at < label.length; at++) absorb(label.charCodeAt(at));
  for (const value of [row, branch]) {
    absorb(value >>> 0);
    absorb(Math.floor(value / 2 ** 32));
  }
  let draws = 0;
  return () => {
    absorb(++draws);
    return ((scramble(high) >>> 5) * 2 ** 26 + (low >>> 6)) / 2 ** 53;
  };
}
