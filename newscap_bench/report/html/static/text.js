// Setting users' text. The report and the rater's page both start with this file.

const RIGHT_TO_LEFT = /[\p{sc=Arabic}\p{sc=Hebrew}\p{sc=Syriac}\p{sc=Thaana}\p{sc=Nko}\p{sc=Adlam}]/u;

/** That of most words. dir="auto" goes by the first, which may be "BBC" in an Arabic caption. */
function directionOf(text) {
  const words = text.match(/\p{L}[\p{L}\p{M}]*/gu) ?? [];
  const rightToLeft = words.filter((word) => RIGHT_TO_LEFT.test(word));
  return words.length && 2 * rightToLeft.length >= words.length ? "rtl" : "ltr";
}

/** The language chooses among the forms of a script, such as Chinese or Japanese characters. */
function setWriting(node, text, language) {
  node.dir = directionOf(text);
  node.lang = language ?? "";
  return node;
}
