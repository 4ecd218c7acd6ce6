// The address holds all that is being looked at, so it can be bookmarked: #stack=shop&filter=web, #stack=shop&key=web.

const latest = new Map();

export function current() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function href(route) {
  return `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
}

/** Changes the filters without adding a step to the browser's history. */
export function refine(changes) {
  location.replace(href({ ...current(), ...changes }));
  // The browser's own event comes later, and the next key would meet the list as it was.
  dispatchEvent(new Event("hashchange"));
}

/** Notes the filters of the view that is being looked at. */
export function remember() {
  latest.set(apiPath(current()), current());
}

/** The address of a view, with the filters that it was left with. */
export function backTo(route) {
  return href(latest.get(apiPath(route)) ?? route);
}

export function apiPath({ stack, key }) {
  if (!stack) return "/api/stacks";
  return key ? `/api/resource?${new URLSearchParams({ stack, key })}` : `/api/stack?${new URLSearchParams({ stack })}`;
}
