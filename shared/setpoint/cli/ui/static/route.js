// The address holds all that is being looked at, so it can be bookmarked: #stack=shop&filter=web, #stack=shop&key=web.

export function current() {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
}

export function href(route) {
  return `#${new URLSearchParams(Object.entries(route).filter(([, value]) => value))}`;
}

/** Changes the filters without adding a step to the browser's history. */
export function refine(changes) {
  location.replace(href({ ...current(), ...changes }));
}

export function apiPath({ stack, key }) {
  if (!stack) return "/api/stacks";
  return key ? `/api/resource?${new URLSearchParams({ stack, key })}` : `/api/stack?${new URLSearchParams({ stack })}`;
}
