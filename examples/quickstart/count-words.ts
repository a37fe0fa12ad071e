export default function countWords(row: { text: string }) {
  return { ...row, words: row.text.trim().split(/\s+/).length };
}
