// A stack's resources, trouble first, filtered by what the address says.

import { h } from "./dom.js";
import { count, number } from "./format.js";
import { badge, icon, nothing, panel, prose } from "./parts.js";
import { href, refine } from "./route.js";

const PAGE = 100;
const FIRST = { failed: 0, blocked: 1 };

export function list(stack, route) {
  const rows = matching(stack.resources, route);
  const limit = Math.max(Number(route.rows) || 0, PAGE);
  const node = stack.graph.find(({ id }) => id === route.node);
  // A phase that is being filtered by keeps its button after its last resource has moved on.
  const phases = { ...stack.counts, ...(route.phase && { [route.phase]: stack.counts[route.phase] ?? 0 }) };
  const toggle = ([phase, amount]) =>
    h("button.chip", {
      key: phase,
      "aria-pressed": String(route.phase === phase),
      onclick: () => refine({ phase: route.phase === phase ? null : phase, rows: null }),
    }, amount > 0 && icon(phase), `${phase} ${number(amount)}`);
  return panel("Resources", h("span", { role: "status" }, `${number(rows.length)} of ${number(stack.resources.length)}`),
    h("div.filters", null,
      h("input", {
        id: "filter",
        type: "search",
        placeholder: "Filter by key, kind or detail",
        "aria-label": "Filter resources",
        autocomplete: "off",
        spellcheck: "false",
        value: route.filter ?? "",
        oninput: (event) => refine({ filter: event.target.value, rows: null }),
      }),
      Object.entries(phases).map(toggle),
      route.node && h("button.chip", { key: "in node", "aria-pressed": "true", onclick: () => refine({ node: null }) },
        `in ${node?.label ?? route.node} ×`)),
    rows.length ? table(rows.slice(0, limit), stack.name) : nothing("No resource matches."),
    rows.length > limit && h("button.more", { onclick: () => refine({ rows: limit + 2 * PAGE }) },
      `Show more (${count(rows.length - limit, "other")})`));
}

export function focusList() {
  const filter = document.getElementById("filter");
  filter?.focus({ preventScroll: true });
  filter?.closest("section").scrollIntoView({ block: "start" });
}

function matching(resources, { filter = "", phase, node }) {
  const words = filter.toLowerCase().split(/\s+/);
  const text = (row) => `${row.key} ${row.kind} ${row.phase} ${row.off ? "off" : ""} ${row.detail}`.toLowerCase();
  return resources
    .filter((row) => (!phase || row.phase === phase) && (!node || row.node === node))
    .filter((row) => words.every((word) => text(row).includes(word)))
    .sort((one, other) => (FIRST[one.phase] ?? 2) - (FIRST[other.phase] ?? 2));
}

function table(rows, stack) {
  const line = ({ key, kind, phase, off, detail }) =>
    h("tr", { key },
      h("th", { scope: "row" }, h("a", { href: href({ stack, key }), "data-step": "" }, key)),
      h("td.muted", null, kind),
      h("td", null, badge(phase, off)),
      h("td", null, prose(detail)));
  return h("table.resources", null,
    h("thead", null, h("tr", null, ["Key", "Kind", "Phase", "Detail"].map((title) => h("th", { scope: "col" }, title)))),
    h("tbody", null, rows.map(line)));
}
