// Themes, and search with filters.

import {
  $, api, badge, choice, counted, direction, element, latestOnly, makeTag, number, onSubmit, percent,
  textList,
} from "./common.js";

const PAGE = 20;
const MOST = 1000;
// How far the implicit cosine must lie above the explicit one for a text to only imply a query.
const IMPLIED_MARGIN = 0.08;
const EQUALITY = { in: "is", ne: "is not" };
const ORDER = { gte: "is at least", lte: "is at most" };

const askThemes = latestOnly();
const askSearch = latestOnly();
let filters = [];
let themes = null;
let query = "";

export function start({ fields }) {
  const form = $("#filter");
  const { field, operator, value } = form.elements;
  field.append(new Option("The text", ""), ...Object.keys(fields).map((name) => new Option(name, name)));
  field.onchange = () => {
    const kinds = fields[field.value] ?? [];
    const isOrdered = kinds.includes("number") || kinds.includes("date");
    const tests = field.value ? { ...EQUALITY, ...(isOrdered && ORDER) } : { contains: "contains" };
    operator.replaceChildren(...Object.entries(tests).map(([key, words]) => new Option(words, key)));
    value.type = kinds.join() === "date" ? "date" : "text";
  };
  field.onchange();
  onSubmit(form, async () => {
    const words = `${field.value || "text"} ${operator.selectedOptions[0].text} ${value.value}`;
    const added = { field: field.value, operator: operator.value, value: value.value, words };
    const isReplaced = (old) => old.field === added.field && old.operator === added.operator && old.operator in ORDER;
    const all = [...filters.filter((old) => !isReplaced(old)), added];
    await api("search", { query: "text", k: 1, ...narrowing(all) }); // A bad filter is not kept.
    value.value = "";
    await setFilters(all);
  });
  onSubmit($("#search"), (elements) => search(elements.query.value));
  $("#search").elements.how.onchange = () => query && search(query);
  $("#untagged").onchange = findThemes;
}

export async function show() {
  $("#untagged-option").hidden = !(await api("tags")).length;
  if (!themes || $("#untagged").checked) await findThemes();
}

function narrowing(all = filters) {
  const where = Object.create(null);
  const contains = [];
  for (const { field, operator, value } of all) {
    if (!field) {
      contains.push(value);
      continue;
    }
    const tests = (where[field] ??= {});
    tests[operator] = operator in EQUALITY ? [...(tests[operator] ?? []), value] : value;
  }
  return { where, contains };
}

function setFilters(all) {
  filters = all;
  const chips = all.map((filter) => {
    const onclick = () => setFilters(all.filter((other) => other !== filter));
    const properties = { type: "button", className: "chip", title: "Remove this filter", onclick };
    return element("button", properties, element("bdi", {}, filter.words), " ×");
  });
  $("#filters").replaceChildren(...chips);
  return Promise.all([query && search(query), findThemes()]);
}

async function findThemes() {
  $("#theme-summary").textContent = "Finding themes…";
  $("#themes").ariaBusy = "true";
  const found = await askThemes("themes", { untagged: $("#untagged").checked, ...narrowing() });
  if (!found) return;
  themes = found.themes;
  $("#theme-summary").textContent = found.summary;
  $("#themes").ariaBusy = null;
  if (query) listThemes(null);
  else showTheme(themes[0]);
}

function listThemes(current) {
  const items = (themes ?? []).map((theme, place) =>
    choice({
      name: theme.name,
      figure: number(theme.size),
      share: theme.size / themes[0].size,
      isCurrent: theme === current,
      onclick: () => {
        showTheme(theme);
        $("#themes").children[place].firstChild.focus({ preventScroll: true });
        $("#found").scrollIntoView({ block: "nearest" });
      },
    }),
  );
  $("#themes").replaceChildren(...items);
}

function heading(statement, ...buttons) {
  const tag = { className: "primary", onclick: () => makeTag(statement) };
  const actions = element("div", { className: "row" }, buttons, element("button", tag, "Make this a tag"));
  return element("div", { className: "heading" }, element("h2", { dir: direction(statement) }, statement), actions);
}

function showTheme(theme) {
  query = $("#search").elements.query.value = "";
  listThemes(theme);
  if (!theme) {
    $("#found").replaceChildren(element("p", { className: "empty" }, "Search for a plain statement."));
    return;
  }
  const about =
    `${counted(theme.size, "text")}, or ${percent(theme.share)}. ` +
    `A tag by this name finds ${percent(theme.found)} of them.`;
  const last = theme.examples.length > 1 && theme.examples.at(-1);
  $("#found").replaceChildren(
    heading(theme.name, element("button", { onclick: () => search(theme.name) }, "Find more")),
    element("p", { className: "muted" }, about),
    textList(theme.examples, (found) => ({
      marks: [[found === last ? "implies" : "plain", found.passage]],
      notes: [found === last ? badge("implies", "most implicit") : badge("", "typical")],
    })),
  );
}

async function search(text, k = PAGE) {
  query = $("#search").elements.query.value = text;
  $("#search").elements.query.dir = direction(text);
  const how = $("#search").elements.how.value;
  const ranking = how === "blended" ? { rank: how } : { view: how };
  const hits = await askSearch("search", { query, k, unique: true, ...ranking, ...narrowing() });
  if (!hits || query !== text) return;
  listThemes(null);
  const more = element("button", { className: "more", onclick: () => search(text, k + PAGE) }, "Show more");
  const legend = [element("mark", { className: "says" }, "says it"), " or ", element("mark", { className: "implies" }, "implies it"), "."];
  $("#found").replaceChildren(
    heading(text),
    element("p", { className: "muted" }, "The closest texts first. A marked passage ", legend),
    textList(hits, describeHit),
    hits.length === k && k < MOST ? more : "",
  );
}

function describeHit({ explicit, implicit, count }) {
  const isOutright = explicit.score >= implicit.score - IMPLIED_MARGIN;
  const isAlsoImplied = implicit.passage !== explicit.passage && implicit.score > explicit.score;
  const marks = [
    isOutright && ["says", explicit.passage],
    (!isOutright || isAlsoImplied) && ["implies", implicit.passage],
  ];
  const notes = [
    badge(isOutright ? "says" : "", `says ${explicit.score.toFixed(2)}`),
    badge(isOutright ? "" : "implies", `implies ${implicit.score.toFixed(2)}`),
    count > 1 && badge("", `${number(count)} times`),
  ];
  return { marks: marks.filter(Boolean), notes };
}
