// A section whose rows are filtered and come a page at a time. Beside its filters it has two settings:
// `show`, how many rows, and `open`, which is "all" or the ids of the rows that are open.

const FILTERED_PAGE = 24;

class List {
  constructor(section, change) {
    this.section = section;
    this.change = change;
    this.rows = [...section.querySelector("[data-rows]").children];
    this.more = section.querySelector("[data-more]");
    this.openAll = section.querySelector("[data-open-all]");
    const form = section.querySelector("form");
    this.filters = new Filters(form, this.rows);

    form.addEventListener("input", (event) => this.filter(event.target.matches("input") ? "type" : "add"));
    form.addEventListener("submit", (event) => event.preventDefault());
    form.addEventListener("reset", (event) => {
      event.preventDefault();
      change(new URLSearchParams(), "add");
    });
    this.more.addEventListener("click", () => this.showMore());
    this.openAll?.addEventListener("click", () => this.amend({ open: this.isAllOpen ? null : "all" }));
    section.addEventListener("click", (event) => {
      const summary = event.target.closest("summary");
      if (!summary) return;
      event.preventDefault();
      this.toggle(summary.parentElement);
    });
  }

  get isAllOpen() {
    return this.settings.get("open") === "all";
  }

  filter(how) {
    this.change(withSettings(this.filters.settings, { open: this.isAllOpen ? "all" : null }), how);
  }

  amend(changes) {
    this.change(withSettings(this.settings, changes), "amend");
  }

  toggle(row) {
    row.open = !row.open;
    const ids = this.shown.filter((each) => each.open).map((each) => each.id);
    this.amend({ open: ids.join(" ") || null });
  }

  showMore() {
    const next = this.matches[this.limit];
    this.amend({ show: 2 * this.limit });
    focusOn(next);
  }

  // A row that the address names is shown and open, wherever in the list it comes.
  show(settings, target) {
    this.settings = settings;
    this.filters.show(settings);
    this.matches = this.filters.matches();
    const page = Number(this.section.dataset.page);
    const asked = Math.trunc(settings.get("show"));
    this.limit = asked > 0 ? asked : Math.max(page, this.filters.words ? FILTERED_PAGE : 0);

    const matching = new Set(this.matches);
    const named = new Set([target, ...(settings.get("open") ?? "").split(" ")].filter(Boolean));
    this.shown = this.matches.filter((row, index) => index < this.limit || named.has(row.id));
    const shown = new Set(this.shown);
    for (const row of this.rows) {
      row.hidden = !matching.has(row);
      row.classList.toggle("shown", shown.has(row));
      row.classList.toggle("named", row.id !== "" && row.id === target);
      if (row.matches("details")) row.open = shown.has(row) && (this.isAllOpen || named.has(row.id));
    }
    this.describe();
  }

  describe() {
    const [matching, all] = [this.matches.length, this.rows.length];
    const find = (selector) => this.section.querySelector(selector);
    const counts = matching === all ? number(all) : `${number(matching)} of ${number(all)}`;
    find("[role=status]").textContent = this.amount ?? counts;
    find("[data-none]").hidden = matching > 0 || all === 0;
    find("[data-note]").textContent = this.filters.words
      ? `Filtered by ${this.filters.words}. This leaves out ${number(all - matching)} of ${number(all)} entries.`
      : "";
    this.more.hidden = matching === this.shown.length;
    this.more.textContent = `Show more (${number(matching - this.shown.length)} left)`;
    if (this.openAll) this.openAll.textContent = this.isAllOpen ? "Close all" : "Open all";
  }

  // Where each row stands for so many resources or dollars, their sum is the figure that led here.
  get amount() {
    const { unit } = this.section.dataset;
    if (!unit) return null;
    const sum = (rows) => rows.reduce((total, row) => total + Number(row.dataset.amount ?? 0), 0);
    const [part, whole] = [sum(this.matches), sum(this.rows)];
    const isWhole = this.matches.length === this.rows.length;
    if (unit !== "$") return `${isWhole ? "" : `${number(part)} of `}${number(whole)} ${unit}${whole === 1 ? "" : "s"}`;
    if (!this.matches.some((row) => row.dataset.amount)) return this.matches.length ? "unpriced" : "none";
    const dollars = (amount) => `$${amount < 10 ? amount.toFixed(2) : number(amount)}`;
    return isWhole ? dollars(whole) : `${dollars(part)} of ${dollars(whole)}`;
  }
}
