// Labelling with the keyboard. An answer counts as given only once the server has it on disk.

import {
  $, api, choice, element, interval, latestOnly, makeTag, number, onSubmit, percent, taggedList, write,
} from "./common.js";

const ADVICE = {
  teach: "Does this text say or imply it? These are the texts in most doubt. Twenty answers help a lot.",
  count: "Does this text say or imply it? These are a random sample, so answer each. About 100 give a good interval.",
};
const EXAMPLES = 8;

const askNext = latestOnly();
const askBest = latestOnly();
let labelsFile;
let standings = [];
// The statement being taught, with what was answered and skipped since it was opened.
let lesson = null;

export function start(status) {
  labelsFile = status.labels_file;
  onSubmit($("#new-tag"), async ({ statement }) => {
    await makeTag(statement.value);
    statement.value = "";
  });
  $("#purpose").onchange = () => open(lesson.statement);
  $("#remove").onclick = async () => {
    await api("tags/remove", { statement: lesson.statement });
    history.replaceState(null, "", "#teach");
    await show("");
  };
  for (const button of $("#answers").querySelectorAll("button")) {
    button.onclick = () => answer(button.dataset.key);
  }
  addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=radio])");
    if ($("#teach").hidden || isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
    if ([..."ynsu"].includes(event.key.toLowerCase())) answer(event.key.toLowerCase());
  });
}

export async function show(wanted) {
  standings = await api("tags");
  const statements = standings.map(({ count }) => count.statement);
  const statement = [wanted, lesson?.statement, statements[0]].find((name) => statements.includes(name));
  $("#no-tags").hidden = Boolean(statement);
  $("#lesson").hidden = !statement;
  if (statement) return open(statement);
  lesson = null;
  $("#tags").replaceChildren();
}

async function open(statement) {
  const purpose = $("#purpose :checked").value;
  lesson = { statement, purpose, text: null, answered: [], skipped: new Set(), isBusy: false };
  write($("#statement"), statement);
  $("#advice").textContent = ADVICE[purpose];
  $("#saved").textContent = "";
  pose(lesson, null, "…");
  drawStanding();
  $("#question").focus({ preventScroll: true });
  await Promise.all([next(lesson), drawBest()]);
}

async function next(own) {
  if (own !== lesson) return;
  const { statement, purpose, skipped } = own;
  const texts = await askNext("ask", { statement, purpose, n: skipped.size + 1 });
  if (texts) pose(own, texts.find((text) => !skipped.has(text.id)));
}

// The model's own guess is not shown, since it would sway the answer.
function pose(own, text, otherwise = "No texts are left to ask about.") {
  if (own !== lesson) return;
  own.text = text;
  write($("#question"), text ? text.text : otherwise);
  $("#question").dataset.id = text ? text.id : "";
  $("#question").scrollTop = 0;
  for (const button of $("#answers").querySelectorAll("button")) {
    button.disabled = button.dataset.key === "u" ? !own.answered.length : !text;
  }
}

async function answer(key) {
  const own = lesson;
  const text = key === "u" ? own?.answered.at(-1) : own?.text;
  // A key pressed before the next text shows must not label it unseen.
  if (!text || own.isBusy) return;
  own.isBusy = true;
  $("#saved").textContent = "";
  try {
    if (key === "s") own.skipped.add(text.id);
    else await save(own, text, key === "u" ? null : key === "y");
    if (key === "u") pose(own, text);
    else await next(own);
  } finally {
    own.isBusy = false;
  }
  await drawBest();
}

async function save(own, text, holds) {
  const standing = await api("labels", { statement: own.statement, labels: { [text.id]: holds } });
  if (holds === null) own.answered.pop();
  else own.answered.push(text);
  const place = standings.findIndex(({ count }) => count.statement === own.statement);
  const change = standing.count.tagged - standings[place].count.tagged;
  standings[place] = standing;
  if (own !== lesson) return;
  $("#saved").textContent = `${holds === null ? "Undone" : "Saved"} in ${labelsFile}`;
  drawStanding(change);
}

function drawStanding(change = 0) {
  const most = Math.max(1, ...standings.map(({ count }) => count.tagged));
  const items = standings.map(({ count }) =>
    choice({
      name: count.statement,
      figure: number(count.tagged),
      share: count.tagged / most,
      isCurrent: count.statement === lesson.statement,
      onclick: () => (location.hash = `teach/${encodeURIComponent(count.statement)}`),
    }),
  );
  $("#tags").replaceChildren(...items);

  const { count, yes, no } = standings.find((found) => found.count.statement === lesson.statement);
  const moved = change ? `, ${change > 0 ? "+" : "−"}${number(Math.abs(change))} by that answer` : "";
  const figures = [
    ["Tagged", number(count.tagged), `${percent(count.tagged / (count.total || 1))} of all${moved}`],
    ["Your labels", number(yes + no), `${number(yes)} yes, ${number(no)} no`],
    count.estimate === null
      ? ["True count", "Unchecked", count.sampled ? `${count.sampled} checked: too few yet` : "Choose “Check the count”"]
      : ["True count", `about ${number(count.estimate)}`, `95%: ${interval(count)}, from ${count.sampled} checked`],
  ];
  const cards = figures.map(([name, figure, detail]) =>
    element("div", { className: "card" }, element("dt", {}, name), element("dd", {}, element("b", {}, figure), detail)),
  );
  $("#standing").replaceChildren(...cards);
}

async function drawBest() {
  const texts = lesson && (await askBest("texts", { statement: lesson.statement, k: EXAMPLES }));
  if (texts) $("#best").replaceChildren(taggedList(texts));
}
