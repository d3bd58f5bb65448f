// Waits for the encoding, and then shows the step that the address names.

import { $, api, element, number } from "./common.js";
import * as explore from "./explore.js";
import * as report from "./report.js";
import * as teach from "./teach.js";

const STEPS = { explore, teach, report };

addEventListener("unhandledrejection", (event) => {
  event.preventDefault();
  Object.assign($("#problem"), { textContent: event.reason.message, hidden: false });
});
for (const action of ["pointerdown", "keydown"]) {
  addEventListener(action, () => ($("#problem").hidden = true));
}

async function waitUntilReady() {
  for (;;) {
    const status = await api("status");
    if (status.error) throw new Error(status.error);
    if (status.ready) return status;
    $("#loading progress").value = status.encoded;
    $("#loading p").textContent =
      status.encoded < status.texts
        ? `${number(status.encoded)} of ${number(status.texts)}`
        : "Almost there…";
    await new Promise((resolve) => setTimeout(resolve, 300));
  }
}

function route() {
  const [wanted, argument = ""] = location.hash.slice(1).split("/");
  const current = Object.hasOwn(STEPS, wanted) ? wanted : "explore";
  for (const name of Object.keys(STEPS)) {
    $(`#${name}`).hidden = name !== current;
    $(`nav [href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  scrollTo(0, 0);
  return STEPS[current].show(decodeURIComponent(argument));
}

waitUntilReady().then((status) => {
  $("#notices").append(...status.notices.map((notice) => element("p", {}, notice)));
  $("#loading").hidden = true;
  $("nav").hidden = false;
  Object.values(STEPS).forEach((step) => step.start(status));
  addEventListener("hashchange", route);
  return route();
});
