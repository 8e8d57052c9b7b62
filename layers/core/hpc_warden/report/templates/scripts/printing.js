// Paper has every row that the filters let through, opened, and its first page says which filters are set.

addEventListener("beforeprint", () => {
  const notes = [...document.querySelectorAll("[data-note]:not(:empty)")].map(
    (note) => `${note.previousElementSibling.firstChild.textContent.trim()}: ${note.textContent}`,
  );
  document.querySelector("[data-notes]").textContent = notes.join("\n");

  // The style does this too, but only in browsers that have ::details-content.
  const closed = document.querySelectorAll("details:not([open], [hidden])");
  for (const details of closed) details.open = true;
  addEventListener("afterprint", () => closed.forEach((details) => (details.open = false)), { once: true });
});
