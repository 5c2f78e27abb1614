// The rater's page. It follows text.js in one script.

const byId = (id) => document.getElementById(id);
const { header, screens } = JSON.parse(byId("data").textContent);
const everyScreen = [...screens.keys()];

/** A screen's questions: each criterion for each caption's place, and last the preference. */
const rows = [...document.querySelectorAll(".question")].map((node) => {
  const radios = [...node.querySelectorAll("input")];
  const { measure, place } = node.dataset;
  return { node, radios, measure, place, offered: radios.map((radio) => Number(radio.value)) };
});
const preference = rows.at(-1);

// Storage. Pages on disk may all share one store, so each key names the study and the rater. Each
// answer has a key of its own, so that a second tab can never overwrite the first one's work.

const prefix = `newscap-study/${header.study}/${header.rater}/`;
const unsaved = new Map();

function read(key) {
  if (unsaved.has(key)) return unsaved.get(key);
  try {
    return JSON.parse(localStorage.getItem(prefix + key));
  } catch {
    return null;
  }
}

function write(key, value) {
  try {
    if (value === null) localStorage.removeItem(prefix + key);
    else localStorage.setItem(prefix + key, JSON.stringify(value));
    unsaved.delete(key);
  } catch {
    unsaved.set(key, value);
    byId("unsaved").hidden = false;
  }
}

const keyOf = (screen, row) => `${screen}/${row.radios[0].name}`;
const answer = (screen, row) => read(keyOf(screen, row));
const isFinished = (screen) => rows.every((row) => answer(screen, row) !== null);
const unfinished = () => everyScreen.filter((screen) => !isFinished(screen));

/** By screen and then by row, with null where there is none. */
const allAnswers = () => everyScreen.map((screen) => rows.map((row) => answer(screen, row)));
const hasAnswers = () => allAnswers().flat().some((value) => value !== null);
const equalsLastFile = () => JSON.stringify(read("last-file")) === JSON.stringify(allAnswers());

// Messages and questions

/** It stands until the rater answers or turns the page. */
function say(text, kind = "") {
  Object.assign(byId("message"), { textContent: text, className: kind });
}

function sayWhatIsLeftToDo() {
  if (read("last-file") && !equalsLastFile()) {
    say("Your answers have changed. Download them again, and send the new file.", "alert");
  } else if (unfinished().length) {
    say("");
  } else if (read("last-file")) {
    say("All your ratings are downloaded. Thank you! Send the file back.", "done");
  } else {
    say("You have rated every sample. Download your ratings, and send the file back.", "done");
  }
}

/** `choices` are actions by their labels. The first has the focus, so it must be a harmless one. */
function ask(question, choices) {
  const buttons = Object.entries(choices).map(([label, action]) => {
    const button = Object.assign(document.createElement("button"), { textContent: label });
    button.addEventListener("click", () => {
      byId("dialog").close();
      action?.();
    });
    return button;
  });
  byId("asking").textContent = question;
  byId("choices").replaceChildren(...buttons);
  byId("dialog").showModal();
}

/** "sample 3", or "samples 1, 4–9, 12". */
function listed(some) {
  const ranges = [];
  for (const number of some.map((screen) => screen + 1)) {
    if (ranges.at(-1)?.[1] === number - 1) ranges.at(-1)[1] = number;
    else ranges.push([number, number]);
  }
  const texts = ranges.map(([first, last]) => (first === last ? first : `${first}–${last}`));
  return `${some.length > 1 ? "samples" : "sample"} ${texts.join(", ")}`;
}

// Showing a sample

let current = read("position") ?? 0;
/** The row that keys act on: the one that has the focus, or had it last. */
let marked = rows[0];

function showInstructions(wanted) {
  byId("instructions").hidden = byId("start").hidden = !wanted;
  byId("screen").hidden = byId("turning").hidden = byId("help").hidden = wanted;
  // The focus leaves the button, which Enter would press again.
  byId(wanted ? "introduction" : "position").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function go(screen) {
  current = Math.max(0, Math.min(screens.length - 1, screen));
  write("position", current);
  showInstructions(false);
  const { photo, article, references, captions, language } = screens[current];
  const fill = (node, text) => (setWriting(node, text, language).textContent = text);
  byId("position").textContent = `Sample ${current + 1} of ${screens.length}`;
  byId("enlarge").hidden = !photo;
  byId("enlarge").setAttribute("aria-pressed", false);
  if (photo) byId("photo").src = photo;
  byId("published").hidden = !references.length;
  fill(byId("reference"), references.join("\n"));
  byId("story").hidden = !article;
  fill(byId("article"), article ?? "");
  byId("article").scrollTop = 0;
  document.querySelectorAll(".caption").forEach((box, place) => fill(box, captions[place]));
  mark(rows.find((row) => answer(current, row) === null) ?? rows[0]);
  refresh();
}

function refresh() {
  for (const row of rows) {
    const chosen = row.radios[row.offered.indexOf(answer(current, row))];
    for (const radio of row.radios) radio.checked = radio === chosen;
    row.node.querySelector(".meaning")?.replaceChildren(chosen?.parentElement.title ?? "");
  }
  const finished = screens.length - unfinished().length;
  byId("progress").value = finished;
  byId("count").textContent = `${finished} of ${screens.length} rated`;
  byId("previous").disabled = current === 0;
  byId("next").disabled = current === screens.length - 1;
  byId("download").classList.toggle("primary", finished === screens.length);
  sayWhatIsLeftToDo();
}

function mark(row) {
  marked = row;
  for (const other of rows) other.node.classList.toggle("marked", other === row);
}

/** A question below the window's edge is easily overlooked, so leaving one open draws a hint. */
function goToNext() {
  const open = rows.filter((row) => answer(current, row) === null);
  go(current + 1);
  if (open.length && open.length < rows.length) {
    const first = open[0].node.getAttribute("aria-label");
    say(`Sample ${current} is unfinished: "${first}" has no answer.`, "alert");
  }
}

byId("help").addEventListener("click", () => showInstructions(true));
byId("start").addEventListener("click", () => go(current));
byId("previous").addEventListener("click", () => go(current - 1));
byId("next").addEventListener("click", goToNext);
byId("enlarge").addEventListener("click", ({ currentTarget: button }) => {
  button.setAttribute("aria-pressed", button.getAttribute("aria-pressed") === "false");
});

// A button changes what is under the pointer, so the second half of a double click must do nothing.
let buttonWasClicked = false;
function ignoreSecondClick(event) {
  const isSecond = buttonWasClicked && event.detail > 1;
  if (event.isTrusted) buttonWasClicked = !isSecond && Boolean(event.target.closest("button"));
  if (isSecond) {
    event.preventDefault();
    event.stopPropagation();
  }
}
addEventListener("click", ignoreSecondClick, { capture: true });

// Answering

function give(row, value) {
  write(keyOf(current, row), value);
  mark(row);
  refresh();
}

for (const row of rows) {
  row.node.addEventListener("focusin", () => mark(row));
  row.node.addEventListener("change", ({ target }) => give(row, Number(target.value)));
}

// Typing 10 or -2 would give two wrong grades, so digits rate only where each grade is one digit.
const digitsRate = rows.every((row) => row.offered.every((grade) => grade >= 0 && grade <= 9));
byId("digits").hidden = !digitsRate;

function focusRow(step) {
  const row = rows[rows.indexOf(marked) + step] ?? marked;
  mark(row);
  row.node.focus();
}

function giveNeighbour(step) {
  const at = marked.offered.indexOf(answer(current, marked));
  const value = at < 0 ? marked.offered.at(step > 0 ? 0 : -1) : marked.offered[at + step];
  if (value !== undefined) give(marked, value);
  focusRow(0);
}

function goOn() {
  if (current < screens.length - 1) goToNext();
  else if (unfinished().length) go(unfinished()[0]);
  else byId("download").focus();
}

/** What a key does on a sample, if anything. */
function actionOf({ key, shiftKey, target }) {
  if (key === "Enter") return shiftKey ? () => go(current - 1) : goOn;
  const letter = [..."NABCDE"].indexOf(key.toUpperCase());
  if (preference.offered.includes(letter)) {
    return () => {
      give(preference, letter);
      focusRow(0);
    };
  }
  if (digitsRate && /^\d$/.test(key) && marked !== preference && marked.offered.includes(Number(key))) {
    return () => {
      give(marked, Number(key));
      focusRow(1);
    };
  }
  if (target === byId("article")) return null; // The arrows scroll it.
  return {
    ArrowUp: () => focusRow(-1),
    ArrowDown: () => focusRow(1),
    ArrowLeft: () => giveNeighbour(-1),
    ArrowRight: () => giveNeighbour(1),
  }[key];
}

function actionOnInstructions({ key }) {
  return /^(Enter|[0-9A-EN])$/i.test(key) ? () => go(current) : null;
}

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || byId("dialog").open) return;
  if (event.key === "Enter" && event.target.closest("button")) return;
  const action = byId("screen").hidden ? actionOnInstructions(event) : actionOf(event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat) action(); // A key that is held down must not rate row after row.
});

// The file of ratings

function fileEntry(values) {
  const entry = new Map();
  rows.forEach((row, n) => {
    const grades = entry.get(row.measure) ?? [];
    entry.set(row.measure, row === preference ? values[n] : [...grades, values[n]]);
  });
  return Object.fromEntries(entry);
}

function download() {
  const answers = allAnswers();
  const content = { ...header, downloaded: new Date().toISOString(), answers: answers.map(fileEntry) };
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(content) + "\n"], { type: "application/json" }));
  link.download = `ratings-${header.study.slice(0, 6)}-rater-${header.rater}.json`;
  link.click();
  write("last-file", answers);
  const left = unfinished().length;
  const rest = left ? `Samples still unfinished: ${left}.` : "Thank you! Send the file back.";
  say(`Downloaded ${link.download}. ${rest}`, left ? "alert" : "done");
}

byId("download").addEventListener("click", () => {
  const left = unfinished();
  if (!left.length) return download();
  ask(`Some answers are missing, in ${listed(left)}.`, {
    [`Go to sample ${left[0] + 1}`]: () => go(left[0]),
    "Download anyway": download,
  });
});

/** A file's answers in the form of `allAnswers`. An error's message says why it does not belong. */
function answersIn(text) {
  let file = null;
  try {
    file = JSON.parse(text);
  } catch {
    // It is no JSON, which the next line reports.
  }
  if (!Array.isArray(file?.answers)) throw new Error("is not a file of ratings");
  if (file.study !== header.study) throw new Error("holds the ratings of another study");
  if (file.rater !== header.rater) {
    throw new Error(`holds the ratings of rater ${file.rater}, and this page is rater ${header.rater}'s`);
  }
  return everyScreen.map((screen) =>
    rows.map((row) => {
      const given = file.answers[screen]?.[row.measure];
      const value = row === preference ? given : given?.[row.place];
      if (value !== null && !row.offered.includes(value)) throw new Error("was changed after its download");
      return value;
    }),
  );
}

function load(name, theirs) {
  const ours = allAnswers();
  const cells = everyScreen.flatMap((screen) =>
    rows.map((row, n) => ({ screen, row, here: ours[screen][n], there: theirs[screen][n] })),
  );
  const differing = cells.filter(({ here, there }) => there !== null && there !== here);
  const fresh = differing.filter(({ here }) => here === null);
  const disputed = differing.filter(({ here }) => here !== null);

  function take(taken) {
    for (const { screen, row, there } of taken) write(keyOf(screen, row), there);
    write("last-file", theirs);
    go(unfinished()[0] ?? current);
    const advice = equalsLastFile() ? "" : " The page has answers that the file lacks, so download again.";
    say(`Answers taken from ${name}: ${taken.length}.${advice}`, advice ? "alert" : "done");
  }

  if (!disputed.length) return take(fresh);
  const where = listed([...new Set(disputed.map(({ screen }) => screen))]);
  const count = disputed.length > 1 ? `${disputed.length} answers` : "1 answer";
  ask(`${name} and this browser differ on ${count}, in ${where}. Which should count?`, {
    Cancel: null,
    "Use the file's": () => take(differing),
    "Keep this browser's": () => take(fresh),
  });
}

byId("load").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", async ({ target }) => {
  const [file] = target.files;
  if (!file) return;
  try {
    load(file.name, answersIn(await file.text()));
  } catch (error) {
    say(`Nothing was loaded: ${file.name} ${error.message}.`, "alert");
  }
  target.value = "";
});

function clear() {
  for (const screen of everyScreen) for (const row of rows) write(keyOf(screen, row), null);
  write("last-file", null);
  go(0);
  say("Your ratings were cleared.", "alert");
}

byId("clear").addEventListener("click", () => {
  ask("Remove all of this page's ratings from this browser?", { Cancel: null, "Remove them": clear });
});

addEventListener("storage", refresh);
addEventListener("beforeunload", (event) => {
  if (unsaved.size && hasAnswers() && !equalsLastFile()) event.preventDefault();
});

if (hasAnswers()) go(current);
