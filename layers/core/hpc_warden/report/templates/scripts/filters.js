// A list's form: a search box, and a menu for each facet of the rows.

const valuesOf = (row, name) => row.dataset[name]?.split("\n") ?? [];
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

class Menu {
  constructor(select, rows) {
    this.select = select;
    this.name = select.name;
    this.isForLinks = "forLinks" in select.dataset;
    const values = new Set(this.isForLinks ? [] : rows.flatMap((row) => valuesOf(row, this.name)));
    const listed = new Set(this.options.map((option) => option.value));
    const unlisted = [...values].filter((value) => !listed.has(value)).sort(inOrder);
    // All at once, since a menu looks through its options again after each insertion.
    select.append(...unlisted.map((value) => this.newOption(value)));
    this.offersChoice = values.size > 1;
  }

  // The first option is "All". It is told by its position, since any text may be somebody's tag.
  get options() {
    return [...this.select.options].slice(1);
  }

  get value() {
    return this.select.selectedIndex > 0 ? this.select.value : null;
  }

  newOption(value) {
    return new Option(value || this.select.dataset.nobody, value);
  }

  // A value that no row has is still shown, and matches nothing. To ignore it would show everything as if it matched.
  optionFor(value) {
    const isSame = (option) => option.value === value;
    const isAlike = (option) => !this.isForLinks && option.value.toLowerCase() === value.toLowerCase();
    return this.options.find(isSame) ?? this.options.find(isAlike) ?? this.select.appendChild(this.newOption(value));
  }

  show(value) {
    this.select.selectedIndex = value === null ? 0 : this.optionFor(value).index;
    // One that has been in use stays, since it may hold the focus.
    this.offersChoice ||= value !== null && !this.isForLinks;
    this.select.parentElement.hidden = value === null && !this.offersChoice;
    this.select.classList.toggle("set", value !== null);
  }

  get words() {
    return `${this.select.parentElement.firstChild.textContent}: ${this.select.selectedOptions[0].text}`;
  }
}

class Filters {
  constructor(form, rows) {
    this.rows = rows;
    this.search = form.elements.search;
    this.menus = [...form.querySelectorAll("select")].map((select) => new Menu(select, rows));
  }

  get chosen() {
    return this.menus.filter((menu) => menu.value !== null);
  }

  get settings() {
    const settings = new URLSearchParams(this.chosen.map((menu) => [menu.name, menu.value]));
    return withSettings(settings, { search: this.search.value || null });
  }

  // Empty if no filter is set.
  get words() {
    const search = this.search.value.trim();
    return [...this.chosen.map((menu) => menu.words), ...(search ? [`Search: ${search}`] : [])].join("; ");
  }

  show(settings) {
    for (const menu of this.menus) menu.show(settings.get(menu.name));
    const search = settings.get("search") ?? "";
    // To set it to what it holds would move the caret.
    if (this.search.value !== search) this.search.value = search;
    this.search.classList.toggle("set", search !== "");
  }

  matches() {
    const wanted = this.chosen.map((menu) => [menu.name, menu.value]);
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    if (words.length) this.texts ??= this.rows.map((row) => row.textContent.toLowerCase());
    return this.rows.filter(
      (row, index) =>
        wanted.every(([name, value]) => valuesOf(row, name).includes(value)) &&
        words.every((word) => this.texts[index].includes(word)),
    );
  }
}
