// What all three steps use: the API, and elements in which users' text is only ever text.

const CONTEXT_CHARACTERS = 220;
const FIELDS_SHOWN = 5;
const RIGHT_TO_LEFT = /[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]/;
const RIGHT_TO_LEFT_SHARE = 0.4;

export const $ = (selector) => document.querySelector(selector);
export const number = (value) => value.toLocaleString("en");
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${(100 * share).toFixed(share && share < 0.1 ? 1 : 0)}%`;
export const interval = (count) => `${number(count.low)} to ${number(count.high)}`;

// As in the report. "auto" would go by the first letter, which is often a brand's.
export function direction(text) {
  const words = text.split(/\s+/).filter((word) => /\p{L}/u.test(word));
  const leftward = words.filter((word) => RIGHT_TO_LEFT.test(word));
  return leftward.length > RIGHT_TO_LEFT_SHARE * words.length ? "rtl" : "ltr";
}

export const write = (place, text) => Object.assign(place, { textContent: text, dir: direction(text) });

export function element(tag, { style = {}, data = {}, ...properties } = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  Object.assign(made.style, style);
  Object.assign(made.dataset, data);
  made.append(...children.flat().filter(Boolean));
  return made;
}

export async function api(path, body) {
  const sent = body && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(body),
  };
  const response = await fetch(`api/${path}`, sent).catch(() => {
    throw new Error("The server does not answer. Start it again, and reload this page.");
  });
  if (!response.ok) {
    const { detail } = await response.json().catch(() => ({}));
    throw new Error(detail ?? `The server failed, with status ${response.status}.`);
  }
  return response.status === 204 ? null : response.json();
}

// Returns `api` for one place on the page. An answer that a later question has overtaken is null.
export function latestOnly() {
  let latest = 0;
  return async (...request) => {
    const own = ++latest;
    const answer = await api(...request);
    return own === latest ? answer : null;
  };
}

export function onSubmit(form, handle) {
  form.addEventListener("input", ({ target }) => (target.dir &&= direction(target.value)));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(form.elements);
  });
}

export async function makeTag(statement) {
  const { count } = await api("tags", { statement });
  location.hash = `teach/${encodeURIComponent(count.statement)}`;
}

export function choice({ name, figure, share, isCurrent, onclick }) {
  const button = element(
    "button",
    { onclick, ariaCurrent: isCurrent ? "true" : null },
    element("span", { dir: direction(name), className: "name" }, name),
    element("span", { className: "muted" }, figure),
    element("span", { className: "track" }, element("i", { style: { width: `${100 * share}%` } })),
  );
  return element("li", {}, button);
}

// Marks are [kind, passage] pairs. Where two overlap, the shorter shows.
function marked(text, marks) {
  const spans = marks
    .map(([kind, passage]) => ({ kind, start: text.indexOf(passage), length: passage.length }))
    .filter((span) => span.length && span.start >= 0)
    .sort((a, b) => a.length - b.length);
  const ends = spans.flatMap((span) => [span.start, span.start + span.length]);
  const cuts = [...new Set([0, ...ends, text.length])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, n) => {
    const piece = text.slice(cuts[n], end);
    const span = spans.find((s) => s.start <= cuts[n] && end <= s.start + s.length);
    if (span) return element("mark", { className: span.kind, title: span.kind }, piece);
    if (piece.length <= 2 * CONTEXT_CHARACTERS) return piece;
    const head = n || !spans.length ? piece.slice(0, CONTEXT_CHARACTERS) : "";
    return `${head} … ${end < text.length ? piece.slice(-CONTEXT_CHARACTERS) : ""}`;
  });
}

// `describe` gives each text's marks, and any notes to put before its fields.
export function textList(texts, describe) {
  const items = texts.map((found) => {
    const { marks, notes = [] } = describe(found);
    const fields = Object.entries(found.metadata).slice(0, FIELDS_SHOWN).map(([name, value]) => {
      const shown = typeof value === "object" ? JSON.stringify(value) : String(value);
      return `${name}: ${shown.length > 60 ? `${shown.slice(0, 60)}…` : shown}`;
    });
    const facts = [...fields, `id: ${found.id}`].map((fact) => element("bdi", {}, fact));
    return element(
      "li",
      {},
      element("p", { dir: direction(found.text) }, marked(found.text, marks)),
      element("small", {}, notes, facts),
    );
  });
  return items.length
    ? element("ol", { className: "texts" }, items)
    : element("p", { className: "empty" }, "No texts.");
}

export const badge = (kind, words) => element("span", { className: `badge ${kind}` }, words);

export function taggedList(texts) {
  return textList(texts, (found) => {
    const kind = found.tag === "states" ? "says" : "implies";
    const notes = [badge(kind, kind), found.label && badge("yes", "labelled yes")];
    return { marks: [[kind, found.passage]], notes };
  });
}
