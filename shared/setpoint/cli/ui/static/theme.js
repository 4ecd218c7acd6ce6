// The system's theme, unless the reader has chosen the other one.

const system = matchMedia("(prefers-color-scheme: dark)");
const root = document.documentElement;
const systemTheme = () => (system.matches ? "dark" : "light");

export const otherTheme = () => ((root.dataset.theme || systemTheme()) === "dark" ? "light" : "dark");

export function switchTheme() {
  root.dataset.theme = otherTheme() === systemTheme() ? "" : otherTheme();
  withStorage((storage) => storage.setItem("theme", root.dataset.theme));
}

export function restoreTheme() {
  withStorage((storage) => (root.dataset.theme = storage.getItem("theme") ?? ""));
}

function withStorage(use) {
  try {
    use(localStorage);
  } catch {
    // A browser may forbid storage. The choice then lasts as long as the page.
  }
}
