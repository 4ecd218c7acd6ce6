// Shortcuts. Everything can also be reached with Tab and Enter alone.

import { focusList } from "./list.js";
import { current, href, refine } from "./route.js";

export const HELP = [["j k", "move"], ["Enter", "open"], ["/", "filter"], ["Esc", "back"]];

export function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const action = (event.target.id === "filter" ? IN_FILTER : ELSEWHERE)[event.key];
  if (!action) return;
  event.preventDefault();
  action(event.target);
}

const ELSEWHERE = { j: () => step(1), k: () => step(-1), "/": focusList, Escape: up };
const IN_FILTER = {
  ArrowDown: () => step(1),
  Enter: () => step(1),
  Escape: (input) => (input.value ? refine({ filter: null }) : input.blur()),
};

function step(by) {
  const stops = [...document.querySelectorAll("[data-step]")];
  stops[Math.max(stops.indexOf(document.activeElement) + by, 0)]?.focus();
}

function up() {
  const { stack, key } = current();
  if (stack) location.hash = href(key ? { stack } : {});
}
