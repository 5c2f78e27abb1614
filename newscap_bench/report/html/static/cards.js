// One sample as a card. Users' text only ever becomes text nodes, never markup.

const comparing = data.systems.length > 1;

/** For each grouping, each sample's badge. A sample's first subset is its narrowest. */
const badges = data.groupings.map(({ id, title, groups }) => {
  const bySample = [];
  for (const [name, members] of groups) {
    for (const sample of members) bySample[sample] ??= id === "subset" ? name : `${title}: ${name}`;
  }
  return bySample;
});

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

/** Such as " by A, C2". A system stands for all of its runs. */
function byWhom(some) {
  if (runs.length === 1) return "";
  if (some.length === runs.length) return " by all";
  const names = data.systems.flatMap(({ key }, system) => {
    const own = runsOf[system].filter((run) => some.includes(run));
    if (own.length === runsOf[system].length) return [key];
    return own.map((run) => `${comparing ? key : "run "}${runs[run].number}`);
  });
  return ` by ${names.join(", ")}`;
}

/** An entity's look and the words of its tag. `side` says how it can be wrong where it stands. */
function verdictOn(entity, side, hasReferences) {
  const errors = errorsOf(entity);
  if (!errors.length) return hasReferences ? ["matched", "matched"] : ["overlooked", ""];
  const phrases = [...new Set(errors.map(({ kind }) => kind))].map((kind) => {
    const whose = errors.filter((error) => error.kind === kind).map(({ run }) => run);
    return data.phrases[side][kind].replace("{by}", byWhom(whose));
  });
  const faults = errors.filter(isSystemsFault).length;
  const isPartly = side === "missed" && faults < runs.length;
  return [!faults ? "overlooked" : isPartly ? "partly" : side, phrases.join("; ")];
}

function captionLines(sample, [captions, absent], side, query) {
  const hasReferences = data.captions[sample][0][0].length > 0;
  function shown(part) {
    if (!Array.isArray(part)) return part;
    const [text, label] = part;
    const [look, words] = verdictOn(part, side, hasReferences);
    const tag = element("small", "", words ? `${label} · ${words}` : label);
    const mark = element("mark", look, element("span", "", text), Object.assign(tag, { dir: "ltr", lang: "en" }));
    mark.classList.toggle("wanted", isWanted(part, side, query));
    return mark;
  }
  const lines = captions.map((parts) =>
    parts.length
      ? setWriting(element("p", "caption", ...parts.map(shown)), textOf(parts), data.languages[sample])
      : element("p", "muted", "(empty)"),
  );
  if (absent.length) {
    const marks = absent.flatMap((entity) => [" ", shown(entity)]);
    lines.push(element("p", "absent muted", "Not found in the text:", ...marks));
  }
  return lines;
}

function scoreLine(sample, run, sortedBy) {
  const shown = [...columns.values()].filter(({ key }) => data.leading.includes(key) || key === sortedBy);
  const items = shown.map(({ key, title, index, decimals }) => {
    const score = element("b", "", data.scores[run][index][sample]?.toFixed(decimals) ?? "-");
    return element("li", key === sortedBy ? "sorted" : "", title, " ", score);
  });
  return element("ul", "sample-scores", ...items);
}

/** How a system differs from the first on the score that the list is sorted by. */
function differenceLine(sample, system, column) {
  const difference = system > 0 && column ? scoreOf(sample, column, system, 0) : null;
  if (!difference) return [];
  const merit = Math.sign(difference) * signOf(column);
  const verdict = { 1: "better", [-1]: "worse" }[merit] ?? (difference > 0 ? "higher" : "lower");
  const [{ key: baseline }, { key }] = [data.systems[0], data.systems[system]];
  const amount = `${difference > 0 ? "+" : ""}${difference.toFixed(column.decimals)}`;
  const mean = runs.length > data.systems.length ? ", as the mean of the runs" : "";
  const words = element("strong", "", `${key} is ${verdict} than ${baseline}`);
  return [element("p", `difference ${verdict}`, words, `: ${column.title} ${amount}${mean}`)];
}

function picture(sample) {
  const image = data.images[sample];
  if (image === null) return [];
  if (typeof image === "string") return [element("div", "picture no-picture", `Image ${image}`)];
  const thumbnail = element("img", "picture");
  thumbnail.alt = `The image of ${data.ids[sample]}`;
  thumbnail.src = `data:image/jpeg;base64,${data.thumbnails[image]}`;
  return [thumbnail];
}

/** Folded away, with the names that a system missed or wrongly picked set in bold. */
function articleBox(sample) {
  const place = data.articleOf[sample];
  if (place === null) return [];
  if (typeof place === "string") return [element("p", "article muted", `Article ${place}`)];
  const [references, predictions] = data.captions[sample];
  const names = [references, ...predictions]
    .flatMap(entitiesOf)
    .filter((entity) => errorsOf(entity).some(isSystemsFault) && entity[0].trim())
    .map(([text]) => text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"))
    .sort((one, other) => other.length - one.length);
  const box = element("details", "article", element("summary", "", "Article"));
  const fill = () => {
    const pattern = new RegExp(`(?<![\\p{L}\\p{N}])(${names.join("|")})(?![\\p{L}\\p{N}])`, "iu");
    const parts = names.length ? data.articles[place].split(pattern) : [data.articles[place]];
    const text = element("p", "", ...parts.map((part, n) => (n % 2 ? element("b", "", part) : part)));
    text.tabIndex = 0;
    box.append(setWriting(text, data.articles[place], data.languages[sample]));
  };
  box.addEventListener("toggle", fill, { once: true });
  return [box];
}

function sampleCard(sample, query) {
  const [references, predictions] = data.captions[sample];
  const rows = element("dl", "");
  if (references[0].length) {
    rows.append(
      element("dt", "", references[0].length > 1 ? "References" : "Reference"),
      element("dd", "reference", ...captionLines(sample, references, "missed", query)),
    );
  }
  runs.forEach(({ system, number }, run) => {
    const { key, series } = data.systems[system];
    const alone = number ? `Run ${number}` : "Prediction";
    const lines = captionLines(sample, predictions[run], "spurious", query);
    lines.push(scoreLine(sample, run, query.column));
    if (run === runsOf[system].at(-1)) lines.push(...differenceLine(sample, system, columns.get(query.column)));
    rows.append(
      element("dt", "", comparing ? element("span", `key ${series}`, `${key}${number}`) : alone),
      element("dd", "prediction", ...lines),
    );
  });
  const heading = element("h3", "", element("code", "", data.ids[sample]));
  for (const names of badges) {
    if (names[sample]) heading.append(" ", element("bdi", "badge", names[sample]));
  }
  const texts = element("div", "", heading, rows, ...articleBox(sample));
  return element("article", "card sample", ...picture(sample), texts);
}
