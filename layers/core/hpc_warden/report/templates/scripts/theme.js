"use strict";
// This runs before the body is parsed, so the page is never painted in the wrong theme, or with thousands of rows.
const root = document.documentElement;
root.classList.add("js");

const THEME_KEY = "hpc-warden-theme";

// A browser may refuse a page its storage. The choice then lasts until the page is left.
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  // To choose the system's own theme is to follow the system again.
  root.dataset.theme = theme === system ? "" : theme;
  withStorage((storage) => storage.setItem(THEME_KEY, root.dataset.theme));
}

root.dataset.theme = withStorage((storage) => storage.getItem(THEME_KEY)) ?? "";
addEventListener("click", (event) => {
  if (event.target.id === "theme") switchTheme();
});
