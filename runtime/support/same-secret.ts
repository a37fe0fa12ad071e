import { createHash, timingSafeEqual } from "node:crypto";

/** Takes the same time wherever they differ. */
export function isSameSecret(given: string | undefined, secret: string): boolean {
  const digest = (text = "") => createHash("sha256").update(text).digest();
  return timingSafeEqual(digest(given), digest(secret));
}
