export default function countWords({ path, text }: { path: string; text: string }) {
  return { path, words: text.split(/\s+/).filter(Boolean).length };
}
