// Counts as charts, each bar of which leads to its texts.

import {
  $, api, counted, direction, element, interval, latestOnly, number, percent, taggedList, write,
} from "./common.js";

const PERIODS = ["month", "week", "day", "quarter", "year"];
const MOST_BARS = 20;
const MOST_PERIODS = 60;
const PAGE = 20;
const SCALES = [0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1];

const askGroups = latestOnly();

export function start({ fields }) {
  const options = Object.entries(fields).flatMap(([name, kinds]) =>
    kinds.join() === "date"
      ? PERIODS.map((period) => element("option", { value: `${name}:${period}`, data: { period } }, `${name}, by ${period}`))
      : [new Option(name, name)],
  );
  $("#by").append(new Option("nothing", ""), ...options);
  $("#by").value = options.find((option) => option.dataset.period)?.value ?? "";
  $("#by").onchange = breakDown;
}

export async function show() {
  const totals = await api("counts", {});
  $("#no-counts").hidden = totals.length > 0;
  $("#counted").hidden = !totals.length;
  $("#totals").replaceChildren(bars(totals, (count) => count.statement));
  await breakDown();
}

async function breakDown() {
  const by = $("#by").value;
  const isTimeline = Boolean($("#by").selectedOptions[0].dataset.period);
  const query = by ? `?by=${encodeURIComponent(by)}` : "";
  $("#export-counts").href = `api/export/counts.xlsx${query}`;
  $("#export-report").href = `api/export/report.html${query}`;
  $("#breakdowns").replaceChildren();
  const counts = await askGroups("counts", { by: by || null });
  if (!counts || !by) return;
  const statements = [...new Set(counts.map((count) => count.statement))];
  const cards = statements.map((statement) => {
    const all = counts.filter((count) => count.statement === statement);
    const largest = new Set([...all].sort((a, b) => b.total - a.total).slice(0, MOST_BARS));
    const shown = isTimeline ? all.slice(-MOST_PERIODS) : all.filter((count) => largest.has(count));
    const which = `The ${isTimeline ? "latest" : "largest"} ${shown.length} of ${number(all.length)}. `;
    const unchecked = shown.filter((count) => count.estimate === null).length;
    const check = `${unchecked === shown.length ? "All" : unchecked} unchecked, with too few labels for an interval.`;
    return element(
      "div",
      { className: "card" },
      element("h3", { dir: direction(statement) }, statement),
      isTimeline ? columns(shown) : bars(shown, groupName),
      element("p", { className: "muted footnote" }, "The share of each group’s texts. ", shown.length < all.length && which, unchecked > 0 && check),
    );
  });
  $("#breakdowns").replaceChildren(...cards);
}

const groupName = (count) => (count.group === null ? "(none)" : String(count.group));
const verdict = (count) => (count.estimate === null ? count.note : `about ${number(count.estimate)} (${interval(count)})`);

function scaleOf(counts) {
  const most = Math.max(0, ...counts.map((count) => Math.max(count.tagged, count.high ?? 0) / (count.total || 1)));
  return SCALES.find((end) => most <= end);
}

// A bar with its interval, along the CSS properties `from` and `size`.
function track(count, end, from, size) {
  const part = (texts) => `${(100 * texts) / (count.total || 1) / end}%`;
  return element(
    "span",
    { className: "plot" },
    element("i", { className: "bar", style: { [size]: part(count.tagged) } }),
    count.estimate !== null && [
      element("i", { className: "interval", style: { [from]: part(count.low), [size]: part(count.high - count.low) } }),
      element("i", { className: "estimate", style: { [from]: part(count.estimate) } }),
    ],
  );
}

function leadingToTexts(count, name, ...children) {
  const title = `${name}: ${number(count.tagged)} of ${number(count.total)} tagged; ${verdict(count)}`;
  return element("button", { title, ariaLabel: title, onclick: () => showTexts(count) }, children);
}

function bars(counts, nameOf) {
  const end = scaleOf(counts);
  const rows = counts.map((count) =>
    leadingToTexts(
      count,
      nameOf(count),
      element("span", { className: "name", dir: direction(nameOf(count)) }, nameOf(count)),
      track(count, end, "left", "width"),
      element("b", {}, percent(count.tagged / (count.total || 1))),
      element("span", { className: "muted" }, `${number(count.tagged)} tagged · ${verdict(count)}`),
    ),
  );
  return element("div", { className: "bars" }, rows);
}

function columns(counts) {
  const end = scaleOf(counts);
  const every = Math.ceil(counts.length / 4);
  const periods = counts.map((count, n) =>
    leadingToTexts(
      count,
      groupName(count),
      track(count, end, "bottom", "height"),
      n % every === 0 && element("span", { className: "tick" }, groupName(count)),
    ),
  );
  const axis = element("div", { className: "axis" }, [end, end / 2, 0].map((share) => element("span", {}, percent(share))));
  return element("div", { className: "timeline" }, axis, element("div", { className: "columns" }, periods));
}

async function showTexts({ statement, by, group, tagged, total }) {
  const more = $("#behind .more");
  const pages = element("div", { className: "pages" });
  let start = 0;
  write($("#behind h2"), statement);
  $("#behind > p").textContent = `${number(tagged)} of ${counted(total, "text")}${by ? `, ${by}: ${groupName({ group })}` : ""}`;
  $("#behind .pages").replaceWith(pages);
  more.onclick = async () => {
    more.hidden = true;
    pages.append(taggedList(await api("texts", { statement, by, group, start, k: PAGE })));
    start += PAGE;
    more.hidden = start >= tagged;
  };
  $("#behind").showModal();
  await more.onclick();
}
