// The samples, and which of them a query finds in what order. samples.py writes the data.
// text.js, this file, cards.js and controls.js are joined into one script, in that order.

const data = JSON.parse(document.getElementById("data").textContent);
const everySample = [...data.ids.keys()];

const columns = new Map(data.columns.map((column, index) => [column.key, { ...column, index }]));

/** Every run of every system, in the order of a sample's predictions. Most systems have one. */
const runs = data.systems.flatMap(({ runs: count }, system) =>
  Array.from({ length: count }, (_, n) => ({ system, number: count > 1 ? n + 1 : "" })),
);
const runsOf = data.systems.map((_, system) => [...runs.keys()].filter((run) => runs[run].system === system));

/** The mean over a system's runs, less the baseline's if one is given. Null where it is undefined. */
function scoreOf(sample, column, system, baseline) {
  const values = runsOf[system].map((run) => data.scores[run][column.index][sample]);
  const base = baseline === undefined ? 0 : scoreOf(sample, column, baseline);
  if (base === null || values.includes(null)) return null;
  const mean = values.reduce((sum, value) => sum + value) / values.length;
  return Number((mean - base).toFixed(column.decimals));
}

/** 1 where a higher score is better, -1 where a lower one is, and 0 where neither is. */
const signOf = (column) => ({ higher: 1, lower: -1 })[column?.better] ?? 0;

/** Without case, accents, strokes or curly quotes, none of which a search should depend on. */
function folded(text) {
  const unaccented = text.normalize("NFKD").toLowerCase().replace(/\p{M}/gu, "");
  return unaccented.replace(/[^ -~]/g, (character) => data.plain[character] ?? character);
}

const textOf = (parts) => parts.map((part) => (Array.isArray(part) ? part[0] : part)).join("");
const searchTexts = [];

function searchTextOf(sample) {
  if (searchTexts[sample] === undefined) {
    const [references, predictions] = data.captions[sample];
    const lines = [references, ...predictions].flatMap(([captions]) => captions).map(textOf);
    searchTexts[sample] = folded([data.ids[sample], ...lines].join("\n"));
  }
  return searchTexts[sample];
}

/** Every word must occur, and so must every phrase in double quotes. */
function searchTerms(search) {
  const matches = folded(search).matchAll(/"([^"]*)"?|[^\s"]+/g);
  return [...matches].map(([word, phrase]) => phrase ?? word);
}

/** A marked entity's errors: whose each is, and of what kind. */
function errorsOf([, , wrong, kinds]) {
  return wrong.map((run, n) => ({ run, kind: kinds?.[n] ?? "unknown" }));
}

const isSystemsFault = ({ kind }) => !data.recognisersKinds.includes(kind);

/**
 * Whether a marked entity is an error that the query asks for. `side` is "missed" or "spurious",
 * and the query's `kind` is a side, alone or with its kind, as in "spurious:invented".
 */
function isWanted(entity, side, { kind, type, by }) {
  if (!(kind || type) || (type && entity[1] !== type)) return false;
  return errorsOf(entity).some((error) => {
    const fits = kind === `${side}:${error.kind}` || (["", side].includes(kind) && isSystemsFault(error));
    return fits && (!by || runs[error.run].system === Number(by));
  });
}

function entitiesOf([captions, absent]) {
  return [...captions.flat(), ...absent].filter(Array.isArray);
}

function hasWantedError(sample, query) {
  const [references, predictions] = data.captions[sample];
  const has = (captions, side) => entitiesOf(captions).some((entity) => isWanted(entity, side, query));
  return has(references, "missed") || predictions.some((captions) => has(captions, "spurious"));
}

/** The query holds each control's value under its id. */
function findSamples(query) {
  const terms = searchTerms(query.search);
  const chosen = data.groupings.filter(({ id }) => query[id]);
  const groups = chosen.map(({ id, groups }) => new Set(groups[query[id]][1]));
  const found = everySample.filter(
    (sample) =>
      groups.every((members) => members.has(sample)) &&
      terms.every((term) => searchTextOf(sample).includes(term)) &&
      (!(query.kind || query.type) || hasWantedError(sample, query)),
  );
  return query.column ? sorted(found, query) : found;
}

/** Ties keep the input's order, and undefined scores come last in either direction. */
function sorted(samples, { column: key, measure, order }) {
  const column = columns.get(key);
  const [system, baseline] = measure.split("-").map(Number);
  const scores = everySample.map((sample) => scoreOf(sample, column, system, baseline));
  const sign = { highest: 1, lowest: -1, gains: signOf(column), losses: -signOf(column) }[order];
  const ranked = samples
    .filter((sample) => scores[sample] !== null)
    .sort((one, other) => sign * (scores[other] - scores[one]));
  if (order === "gains" || order === "losses") return ranked.filter((sample) => sign * scores[sample] > 0);
  return [...ranked, ...samples.filter((sample) => scores[sample] === null)];
}
