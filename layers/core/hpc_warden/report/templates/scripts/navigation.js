// Keeps the page and its address in step, so that reload, back, forward and a copied link all give the same view.

const parts = new Map();
let view;

function show(wanted) {
  view = wanted;
  for (const [id, part] of parts) part.show(view.settings.get(id) ?? new URLSearchParams(), view.target);
  document.querySelector("[data-lost]").hidden = view.target === "" || document.getElementById(view.target) !== null;
}

// An entry of the history has a state once it has been shown. The browser then restores its scroll position.
function record(isNew, state = {}) {
  const address = addressOf(view);
  if (isNew && address !== location.hash) history.pushState(state, "", address);
  else history.replaceState(state, "", address);
}

function arrive() {
  const target = document.getElementById(view.target);
  if (!target) return scrollTo(0, 0);
  target.scrollIntoView();
  focusOn(target);
  // On a small screen a list's filters may push the remedy that was asked for out of sight.
  const opened = target.querySelector("[data-rows] > [open]");
  if (opened?.getBoundingClientRect().bottom > innerHeight) opened.scrollIntoView();
}

function followAddress() {
  show(viewAt(location.hash));
  if (history.state) {
    document.links[history.state.leftBy]?.focus({ preventScroll: true });
    return;
  }
  history.replaceState({}, "");
  if (location.hash) arrive();
}

function followLink(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  history.replaceState({ leftBy: [...document.links].indexOf(link) }, "");
  const wanted = viewAt(link.hash);
  // The bar at the top only moves about the page. Any other link shows just what it counts.
  show(link.closest("nav") ? { ...view, target: wanted.target } : wanted);
  record(true);
  arrive();
}

// `how` is "add" for a step that Back undoes, "amend" for one that it does not, and "type" for a key in a search box.
function changePart(id, settings, how) {
  const goesOnTyping = how === "type" && history.state?.typingIn === id;
  show({ target: id, settings: new Map(view.settings).set(id, settings) });
  record(how !== "amend" && !goesOnTyping, how === "type" ? { typingIn: id } : {});
}

function addPart(id, Kind, element) {
  parts.set(id, new Kind(element, (settings, how) => changePart(id, settings, how)));
}

function goToSearch(event) {
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input")) return;
  event.preventDefault();
  document.getElementById("findings").scrollIntoView();
  document.querySelector("#findings input").focus();
}

addEventListener("DOMContentLoaded", () => {
  for (const section of document.querySelectorAll("[data-page]")) addPart(section.id, List, section);
  for (const fold of document.querySelectorAll(".fold")) addPart(fold.closest("[id]").id, Fold, fold);
  // So that a link can be copied, or opened in another tab, with its filters.
  for (const link of document.querySelectorAll("a[data-view]")) link.href = `#${link.dataset.view}`;

  addEventListener("click", followLink);
  addEventListener("keydown", goToSearch);
  addEventListener("popstate", followAddress);
  followAddress();
});
