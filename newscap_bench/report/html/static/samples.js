// The samples, and which of them a query finds in what order. samples.py writes the data.
// This file, cards.js and controls.js are joined into one script, in that order.

const data = JSON.parse(document.getElementById("data").textContent);
const everySample = [...data.ids.keys()];

/** A system's score, less the baseline's if one is given. Null where either is undefined. */
function scoreOf(sample, column, system, baseline) {
  const value = data.scores[system][column][sample];
  if (baseline === undefined || value === null) return value;
  const base = data.scores[baseline][column][sample];
  return base === null ? null : Math.round(100 * (value - base)) / 100;
}

/** Without case, accents or curly quotes, none of which a search should depend on. */
function folded(text) {
  const plain = text.toLowerCase().normalize("NFKD").replace(/\p{M}/gu, "");
  return plain.replace(/[‘’]/g, "'").replace(/[“”]/g, '"');
}

const searchTexts = [];

function searchTextOf(sample) {
  if (searchTexts[sample] === undefined) {
    const [references, predictions] = data.captions[sample];
    const lines = [references, ...predictions]
      .flatMap(([captions]) => captions)
      .map((parts) => parts.map((part) => (Array.isArray(part) ? part[0] : part)).join(""));
    searchTexts[sample] = folded([data.ids[sample], ...lines].join("\n"));
  }
  return searchTexts[sample];
}

/** Every word must occur, and so must every phrase in double quotes. */
function searchTerms(search) {
  const matches = folded(search).matchAll(/"([^"]*)"?|[^\s"]+/g);
  return [...matches].map(([word, phrase]) => phrase ?? word);
}

function findSamples({ search, subset, column, system, baseline, direction }) {
  const terms = searchTerms(search);
  const found = (subset ? data.subsets[subset] : everySample).filter((sample) =>
    terms.every((term) => searchTextOf(sample).includes(term)),
  );
  if (!column) return found;
  const scores = everySample.map((sample) => scoreOf(sample, column, system, baseline));
  // Ties keep the input's order, and undefined scores come last in either direction.
  return found
    .filter((sample) => scores[sample] !== null)
    .sort((one, other) => direction * (scores[one] - scores[other]))
    .concat(found.filter((sample) => scores[sample] === null));
}
