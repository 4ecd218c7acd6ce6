// The pieces that several views share.

import { h } from "./dom.js";
import { moment, number, relative, span, total } from "./format.js";
import { href } from "./route.js";

// Each phase has a shape as well as a colour.
const RING = "M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2";
const SHAPES = {
  failed: "M5.5 2h5L14 5.5v5L10.5 14h-5L2 10.5v-5zM6 6l4 4M10 6l-4 4",
  blocked: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  working: "M8 2a6 6 0 1 1-6 6",
  waiting: `${RING}M8 5v3l2 1.5`,
  paused: "M5.5 3.5v9M10.5 3.5v9",
  ready: `${RING}M5.5 8.2l1.8 1.8 3.2-3.7`,
  off: "M13.5 9.5A6 6 0 1 1 6.5 2.5a5 5 0 0 0 7 7z",
  released: "M7 3H3v10h10V9M10 2.5h3.5V6M13.5 2.5L8 8",
  deleted: `${RING}M4 12l8-8`,
};

export const POWER_VERBS = { on: "start", off: "stop" };

export function icon(phase) {
  return h("svg.icon", { class: phase, viewBox: "0 0 16 16", "aria-hidden": "true" }, h("path", { d: SHAPES[phase] }));
}

/** `off` is no phase: it is a ready resource that is stopped. */
export function badge(phase, off = false) {
  const look = off ? "off" : phase;
  return h("span.badge", { class: look }, icon(look), off ? "ready, off" : phase);
}

/** The phases of many resources, most urgent first, with those that are off told apart. */
export function shares({ counts, off }) {
  const split = ([phase, amount]) => (phase === "ready" ? [[phase, amount - off], ["off", off]] : [[phase, amount]]);
  return Object.entries(counts).flatMap(split).filter(([, amount]) => amount);
}

export function stackBadge(stack) {
  const worst = Object.keys(stack.counts)[0] ?? "ready";
  if (stack.destroyed && ["released", "deleted", "ready"].includes(worst)) {
    return h("span.badge.deleted", null, icon("deleted"), "destroyed");
  }
  if (stack.paused && !stack.troubles.length) return badge("paused");
  return badge(worst, worst === "ready" && stack.asleep);
}

export function meter(group) {
  const part = ([phase, amount]) => h("span", { key: phase, class: phase, style: { "flex-grow": amount } });
  return h("span.meter", { "aria-hidden": "true" }, shares(group).map(part));
}

export function tally(group) {
  const part = ([phase, amount]) => h("span", { key: phase }, icon(phase), `${number(amount)} ${phase}`);
  return h("span.tally", null, total(group.counts) ? shares(group).map(part) : "no resources");
}

/** Setpoint's messages put names in backticks. */
export function prose(text) {
  return (text ?? "").split(/`([^`]+)`/).map((part, index) => (index % 2 ? h("code", null, part) : part));
}

export function panel(title, aside, ...body) {
  const heading = h("header", null, h("h2", null, title), aside && h("div.aside", null, aside));
  return h("section.panel", { key: title, "aria-label": title }, heading, body);
}

export const nothing = (text) => h("p.nothing", null, prose(text));

export function troubles(stack) {
  const line = ({ key, phase, reason, count }) =>
    h("li", { key, class: phase }, icon(phase), h("span", null,
      h("a", { href: href({ stack: stack.name, key }) }, key),
      count > 1 && ` and ${number(count - 1)} more`,
      ` ${phase}: `,
      prose(reason)));
  const told = stack.troubles.reduce((sum, each) => sum + each.count, 0);
  const rest = (stack.counts.failed ?? 0) + (stack.counts.blocked ?? 0) - told;
  return told > 0 && h("ul.troubles", null,
    stack.troubles.map(line),
    rest > 0 && h("li.muted", null, `and ${number(rest)} more`));
}

export function rejection({ source, stack, by, at, errors }, now) {
  return h("article.rejection.failed", { key: `${source} ${stack}` },
    h("header", null,
      h("span.badge.failed", null, icon("failed"), "rejected"),
      h("strong", null, source ?? stack ?? "A manifest"),
      h("span.muted", null, `${source ? "" : `from ${by}, `}${relative(at, now)}; it changed nothing`)),
    h("ul", null,
      errors.slice(0, 5).map((error) => h("li", null, prose(source ? error.replace(`${source}:`, "line ") : error))),
      errors.length > 5 && h("li.muted", null, `and ${errors.length - 5} more, which `, prose("`setpoint status` lists"))));
}

/** What is in force besides the manifest: a label, a value and a note each. */
export function facts(stack, now) {
  const { next, expires, overdue_since: overdue, timezone } = stack;
  const override = ({ power, only, by, end }) => ({
    label: power === "on" ? "Held running" : "Held stopped",
    value: end ? `for ${span(Math.max(end - now, 0))}` : "until the next command",
    note: `${POWER_VERBS[power]}${only.length ? ` of ${few(only)}` : ""} by ${by}`,
    tone: "paused",
  });
  return [
    overdue && {
      label: "Overdue",
      value: `by ${span(now - overdue)}`,
      note: "Is `setpoint run`, or the deployment, running?",
      tone: "blocked",
    },
    stack.paused && { label: "Paused", value: "no writes", note: `until \`setpoint resume ${stack.name}\``, tone: "paused" },
    ...stack.overrides.map(override),
    next && {
      label: `Next ${POWER_VERBS[next.power]}${next.only ? ` of ${next.only}` : ""}`,
      value: next.held ? "held back" : ahead(next.at, now),
      note: `${next.held ? "was set for " : ""}${moment(next.at, timezone)}`,
    },
    expires && {
      label: "Expires",
      value: ahead(expires, now),
      note: stack.paused ? "but not while paused" : moment(expires, timezone),
      tone: expires - now < 3600 ? "blocked" : null,
    },
  ].filter(Boolean);
}

export function few(names) {
  return names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${number(names.length - 3)} more` : "");
}

function ahead(at, now) {
  return at > now ? `in ${span(at - now)}` : "now";
}
