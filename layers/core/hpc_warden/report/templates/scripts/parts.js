// The parts of the page that have settings. Each has `show(settings)`, and calls `change(settings, how)` to ask for
// others. It keeps no choice of its own, so what is shown always agrees with the address.

const number = (value) => value.toLocaleString("en", { maximumFractionDigits: 0 });

function withSettings(settings, changes) {
  const result = new URLSearchParams(settings);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) result.delete(name);
    else result.set(name, value);
  }
  return result;
}

function focusOn(element) {
  const focusable = element.matches("details") ? element.querySelector("summary") : element;
  if (!focusable.matches("summary, a")) focusable.tabIndex = -1;
  focusable.focus({ preventScroll: true });
}

// The rows behind "12 more".
class Fold {
  constructor(details, change) {
    this.details = details;
    details.querySelector("summary").addEventListener("click", (event) => {
      event.preventDefault();
      change(new URLSearchParams(details.open ? "" : "open=all"), "amend");
    });
  }

  show(settings) {
    this.details.open = settings.has("open");
  }
}
