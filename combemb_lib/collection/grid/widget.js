// The front end of `Grid`. Python describes a page; this draws it, keeps the ticks, and sends actions back.
// Names and file names enter the page only as text nodes and attribute values.

const TABS = [
  ["next", "Sort"],
  ["groups", "New groups"],
  ["suspects", "Probably wrong"],
  ["confusions", "Mixed up"],
  ["strays", "Strays"],
  ["duplicates", "Duplicates"],
  ["discarded", "Discarded"],
];
const KEYS = [
  ["Click, Space", "tick or untick"],
  ["Shift-click", "a run of images"],
  ["Ctrl A", "all or none"],
  ["Arrows", "move"],
  ["Any letter", "type a name; Tab completes"],
  ["Enter", "confirm"],
  ["Page Down", "skip, or next page"],
  ["+", "enlarge"],
  ["=", "find look-alikes"],
  ["Delete", "discard this image"],
  ["Ctrl Z", "undo; with Shift, redo"],
  ["Esc", "back to the notebook"],
];
const REPEAT_MS = 400; // nobody judges a page this fast: it is the second half of a double click or key press
const PATIENCE_MS = 5000;
const SILENCE = "Waiting for the kernel. If it was restarted, run the notebook down to this cell.";
const COMPLETIONS = 8;
const SIZES = { small: "medium", medium: "large", large: "small" }; // of the tiles, each with the next

const count = (number) => number.toLocaleString("en");
const fold = (name) => name.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();

function element(tag, className, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), { className }, properties);
  node.append(...children.filter(Boolean));
  return node;
}

function button(text, action, properties = {}) {
  const onclick = (event) => {
    event.stopPropagation();
    if (event.detail < 2) action();
  };
  return element("button", "", { type: "button", onclick, ...properties }, text);
}

/** A text box that offers the names of the classes as she types. */
class NameBox {
  constructor(onChange) {
    this.names = [];
    this.onChange = onChange;
    this.input = element("input", "", { type: "text", ariaLabel: "Name", spellcheck: false, autocomplete: "off" });
    this.list = element("div", "completions", { role: "listbox" });
    this.node = element("div", "name", {}, this.input, this.list);
    this.input.oninput = () => this.complete();
    this.input.onblur = () => this.offer([]);
    this.offer([]);
  }

  get value() {
    return this.input.value.trim();
  }

  set value(name) {
    this.input.value = name;
    this.offer([]);
    this.onChange();
  }

  get isNew() {
    return !this.names.some((name) => fold(name) === fold(this.value));
  }

  complete() {
    const typed = fold(this.value);
    const position = (name) => fold(name).indexOf(typed);
    const matches = this.names.filter((name) => typed && position(name) >= 0);
    const isComplete = matches.length === 1 && !this.isNew;
    this.offer(isComplete ? [] : matches.sort((a, b) => position(a) - position(b)).slice(0, COMPLETIONS));
    this.onChange();
  }

  offer(matches) {
    this.matches = matches;
    this.chosen = -1;
    const choose = (name) => (event) => {
      event.preventDefault(); // the box keeps the focus
      this.value = name;
    };
    const options = matches.map((name) => element("div", "", { role: "option", onmousedown: choose(name) }, name));
    this.list.replaceChildren(...options);
  }

  /** Put the next or the previous completion into the box. */
  cycle(step) {
    const length = this.matches.length;
    this.chosen = (Math.max(this.chosen + step, -1) + length) % length;
    this.input.value = this.matches[this.chosen];
    [...this.list.children].forEach((option, at) => (option.ariaSelected = at === this.chosen));
    this.onChange();
  }
}

class GridView {
  constructor(model) {
    this.model = model;
    this.ticks = new Map(); // row -> whether it is ticked
    this.cursor = 0;
    this.decidedAt = -Infinity;
    this.name = new NameBox(() => this.drawActions());
    for (const part of ["tabs", "tally", "menu", "heading", "actions", "status"]) {
      this[part] = element("div", part);
    }
    this.status.role = "status";
    this.tiles = element("div", "tiles", { role: "group", ariaLabel: "Images" });
    this.lightbox = element("div", "lightbox", { hidden: true, onclick: () => this.closeLightbox() });
    const keys = KEYS.map(([key, meaning]) => element("span", "", {}, element("kbd", "", {}, key), meaning));
    this.help = element("div", "help", { hidden: true }, ...keys);
    const bar = element("div", "bar", {}, this.name.node, this.actions);
    const main = element("div", "main", {}, this.heading, bar, this.tiles);
    const body = element("div", "body", {}, this.menu, main, this.lightbox);
    const parts = [this.tabs, this.tally, this.help, body, this.status];
    this.root = element("div", "combemb-grid", { tabIndex: 0, onkeydown: (event) => this.press(event) }, ...parts);
    this.root.dataset.lmSuppressShortcuts = "true"; // or JupyterLab would take letters as commands
    this.draw();
  }

  // Talking to Python.

  send(action, details = {}) {
    if (this.waiting) return;
    this.hadFocus = this.root.contains(document.activeElement);
    this.lastAction = action;
    this.root.ariaBusy = true;
    this.waiting = setTimeout(() => this.say(SILENCE, true), PATIENCE_MS);
    try {
      this.model.send({ action, token: this.page.token, ...details });
    } catch {
      this.stopWaiting();
      this.say("Not saved: the kernel has gone. Run the notebook down to this cell, and carry on.", true);
    }
  }

  decide(action, details) {
    if (this.waiting || performance.now() - this.decidedAt < REPEAT_MS) return;
    this.decidedAt = performance.now();
    this.send(action, details);
  }

  confirm(everything = false) {
    const { page, ticked } = this;
    if (!page.tiles.length || !(ticked.length || page.asks)) return;
    if (this.name.value || page.view[0] === "suspects") {
      this.decide("confirm", { ticked, name: this.name.value, everything });
    } else if (ticked.length) {
      this.say("Type a name for these images first.", true);
      this.name.input.focus();
    } else {
      this.decide("reject");
    }
  }

  history(action) {
    if (this.page[action]) this.send(action, { step: this.page[action].id });
  }

  // Ticks.

  get ticked() {
    return this.page.tiles.map((tile) => tile.row).filter((row) => this.ticks.get(row));
  }

  tick(at, extend) {
    const tiles = this.page.tiles;
    const from = extend ? (this.anchor ?? at) : at;
    const value = from === at ? !this.ticks.get(tiles[at].row) : this.ticks.get(tiles[from].row);
    tiles.slice(Math.min(from, at), Math.max(from, at) + 1).forEach((tile) => this.ticks.set(tile.row, value));
    this.anchor = this.cursor = at;
    this.drawTicks();
  }

  tickAll() {
    const value = this.ticked.length < this.page.tiles.length;
    this.page.tiles.forEach((tile) => this.ticks.set(tile.row, value));
    this.drawTicks();
  }

  moveCursor(step) {
    if (this.page.tiles[this.cursor + step]) this.cursor += step;
    this.root.classList.add("by-keyboard");
    this.drawTicks();
    if (!this.lightbox.hidden) this.enlarge(this.cursor);
  }

  // Drawing.

  draw() {
    const before = this.page;
    const page = (this.page = this.model.get("page"));
    this.stopWaiting();
    // Her ticks and her typing outlive an error, and the discarding of other images on the page.
    const stays = before && page.tiles.some((tile) => this.ticks.has(tile.row));
    const carriesOn = stays && (page.failed || this.lastAction === "discard");
    this.ticks = new Map(page.tiles.map(({ row }) => [row, (carriesOn ? this.ticks.get(row) : null) ?? page.ticked]));
    this.cursor = carriesOn ? Math.min(this.cursor, page.tiles.length - 1) : 0;
    this.anchor = this.lastAction = undefined;
    this.name.names = page.classes.map(([name]) => name);
    this.name.input.placeholder = page.className && !page.asks ? "Another name" : "Type a name";
    this.name.node.hidden = !page.tiles.length;
    if (!carriesOn) this.name.value = page.offer;
    this.lightbox.hidden = true;
    this.drawFrame();
    this.drawHeading();
    this.tiles.replaceChildren(...page.tiles.map((tile, at) => this.drawTile(tile, at)));
    this.drawTicks();
    this.say(page.message, page.failed);
    this.root.classList.toggle("unticking", page.ticked);
    this.root.dataset.token = page.token;
    if (this.hadFocus) this.root.focus({ preventScroll: true });
    this.hadFocus = false;
  }

  stopWaiting() {
    clearTimeout(this.waiting);
    this.waiting = undefined;
    this.root.ariaBusy = false;
  }

  link(text, view, isCurrent, ...extras) {
    const node = button(element("span", "", {}, text), () => this.send("show", { view }), { ariaCurrent: isCurrent });
    node.append(...extras);
    return node;
  }

  drawFrame() {
    const { view, classes, total, confirmed, wrong, className } = this.page;
    const step = (action, text) => {
      const summary = this.page[action]?.summary;
      return button(text, () => this.history(action), { disabled: !summary, title: summary ? `${text}: ${summary}` : "" });
    };
    this.tabs.replaceChildren(
      ...TABS.map(([name, text]) => this.link(text, [name], view[0] === name)),
      element("span", "gap"),
      step("undo", "Undo"),
      step("redo", "Redo"),
      button("Size", () => (this.root.dataset.size = SIZES[this.root.dataset.size ?? "small"])),
      button("Keys", () => (this.help.hidden = !this.help.hidden)),
    );

    const open = total - confirmed;
    const shares = { confirmed, right: open - wrong, wrong };
    const parts = Object.entries(shares).map(([part, size]) => element("span", part, { style: `flex: ${size}` }));
    const doubt = wrong < 0.5 ? "probably none" : `about ${count(Math.round(wrong))}`;
    const rest = open ? ` Of the other ${count(open)}, ${doubt} still wrong or without a suggestion.` : "";
    const text = `${count(confirmed)} of ${count(total)} confirmed.${rest}`;
    this.tally.replaceChildren(element("div", "meter", {}, ...parts), text);

    const menu = this.page.menu ?? classes.map(([name, size]) => [name, count(size), ["confirmed", name]]);
    const current = JSON.stringify(view.length > 1 ? view : [...view, 0]);
    const entries = menu.map(([name, figure, target]) => {
      const isCurrent = target[0] === "confirmed" ? target[1] === className : JSON.stringify(target) === current;
      return Object.assign(this.link(name, target, isCurrent, element("small", "", {}, figure)), { title: name });
    });
    const scrolled = this.menu.firstChild?.scrollTop ?? 0;
    this.menu.replaceChildren(element("nav", "", {}, ...entries));
    this.menu.firstChild.scrollTop = scrolled;
  }

  drawHeading() {
    const { title, hint, view, className, start, length, tiles, pageSize } = this.page;
    const classViews = [
      this.link("Confirmed", ["confirmed", className], view[0] === "confirmed"),
      this.link("Suggested", ["suggested", className], view[0] === "suggested"),
      this.link("Split", ["split", className, 1], view[0] === "split"),
    ];
    const turn = (text, ariaLabel, pages, disabled) => button(text, () => this.send("turn", { pages }), { ariaLabel, disabled });
    const pager = [
      turn("‹", "Previous page", -1, !start),
      `${count(start + 1)}–${count(start + tiles.length)} of ${count(length)}`,
      turn("›", "Next page", 1, start + pageSize >= length),
    ];
    this.heading.replaceChildren(
      element("div", "gap", {}, element("strong", "", {}, title), tiles.length || view[0] === "next" ? element("small", "", {}, hint) : ""),
      ...(className ? classViews : []),
      ...(length > pageSize ? pager : []),
    );
  }

  drawActions() {
    const { page, ticked } = this;
    const [view] = page.view;
    const name = this.name.value;
    const disabled = !ticked.length;
    const target = name ? ` as ${this.name.isNew ? "new class " : ""}“${name}”` : "";
    const verdict = disabled && page.asks && name ? `None is “${name}”` : `Confirm ${ticked.length}${target}`;
    const primary = view === "suspects" && (!name || disabled) ? `Change ${ticked.length}, keep the rest` : verdict;
    const everything = page.length - page.tiles.length + ticked.length;
    const merges = !this.name.isNew && fold(name) !== fold(page.className ?? "");
    const rename = () => this.decide("rename", { name });
    const canReject = page.asks && !["suspects", "split"].includes(view) && !(page.offer && disabled);
    const actions = [
      button(primary, () => this.confirm(), { className: "primary", disabled: disabled && !page.asks }),
      page.canNameAll && page.length > page.tiles.length && button(`Confirm all ${count(everything)}`, () => this.confirm(true), { title: "Those on the other pages too" }),
      view === "confirmed" && button(merges ? "Merge class into it" : "Rename class", rename, { disabled: !name }),
      element("span", "gap"),
      button(ticked.length < page.tiles.length ? "Tick all" : "Untick all", () => this.tickAll()),
      canReject && button(page.offer ? "None of these" : "Not a class", () => this.decide("reject")),
      view === "confirmed" && button("Unlabel", () => this.decide("unlabel", { ticked }), { disabled }),
      view === "discarded"
        ? button("Restore", () => this.decide("restore", { ticked }), { disabled })
        : button(`Discard ${ticked.length}`, () => this.decide("discard", { ticked }), { disabled }),
      view === "next" && button("Skip", () => this.decide("turn", { pages: 1 })),
    ];
    if (this.actions.contains(document.activeElement)) this.root.focus({ preventScroll: true });
    this.actions.replaceChildren(...(page.tiles.length ? actions.filter(Boolean) : []));
  }

  drawTile(tile, at) {
    const size = tile.aspect > 1 ? `width: 100%; height: ${100 / tile.aspect}%` : `width: ${100 * tile.aspect}%; height: 100%`;
    const picture = tile.picture
      ? element("img", "", { src: tile.picture, alt: tile.file, draggable: false, style: size })
      : "File moved. Run the cell again.";
    const tool = (symbol, title, action) => button(symbol, action, { title, ariaLabel: title, tabIndex: -1 });
    const tools = [
      tool("+", "Enlarge", () => this.enlarge(at)),
      tool("=", "Find look-alikes", () => this.send("show", { view: ["similar", tile.row] })),
      tool("×", "Discard this image", () => this.decide("discard", { ticked: [tile.row] })),
    ];
    const label = this.page.view[0] === "confirmed" ? "" : tile.label;
    const caption = [label, tile.note].filter(Boolean).map((text) => element("div", "", {}, text));
    const onclick = (event) => {
      this.root.focus({ preventScroll: true });
      this.root.classList.remove("by-keyboard");
      this.tick(at, event.shiftKey);
    };
    // JupyterLab reads a shift-click as selecting cells.
    const onmousedown = (event) => {
      event.preventDefault();
      event.stopPropagation();
    };
    const properties = { role: "checkbox", title: tile.file, onclick, onmousedown };
    return element("div", "tile", properties, picture, element("div", "caption", {}, ...caption), element("div", "tools", {}, ...tools));
  }

  drawTicks() {
    [...this.tiles.children].forEach((node, at) => {
      node.ariaChecked = this.ticks.get(this.page.tiles[at].row);
      node.classList.toggle("cursor", at === this.cursor);
    });
    this.drawActions();
    if (!this.lightbox.hidden) this.lightbox.dataset.ticked = this.ticks.get(this.page.tiles[this.cursor].row);
  }

  say(text, failed) {
    this.status.textContent = text;
    this.status.classList.toggle("failed", failed);
  }

  // One image, enlarged. The thumbnail stands in until Python sends the file itself.

  enlarge(at) {
    const tile = this.page.tiles[at];
    this.cursor = at;
    this.enlarged = element("img", "", { src: tile.picture, alt: "" });
    const caption = [tile.file, tile.label, tile.note].filter(Boolean).join("   ");
    this.lightbox.replaceChildren(this.enlarged, element("div", "", {}, caption));
    this.lightbox.hidden = false;
    this.root.focus({ preventScroll: true });
    this.drawTicks();
    this.model.send({ action: "enlarge", row: tile.row });
  }

  receive({ row, picture }) {
    if (!this.lightbox.hidden && row === this.page.tiles[this.cursor].row) this.enlarged.src = picture;
  }

  closeLightbox() {
    this.lightbox.hidden = true;
    this.root.focus({ preventScroll: true });
  }

  // The keyboard. Letters and digits always go to the name, so that no typing can set off a command.

  press(event) {
    event.stopPropagation();
    const command = event.target === this.name.input ? this.keyInName(event) : this.keyInGrid(event);
    if (!command) return;
    event.preventDefault();
    if (!event.repeat || event.key.startsWith("Arrow")) command();
  }

  keyInName({ key, shiftKey, isComposing }) {
    if (isComposing) return undefined;
    const completes = this.name.matches.length > 0;
    const leave = () => this.root.focus({ preventScroll: true });
    return {
      Enter: () => this.confirm(),
      Escape: leave,
      Tab: completes && (() => this.name.cycle(shiftKey ? -1 : 1)),
      ArrowDown: completes ? () => this.name.cycle(1) : leave,
      ArrowUp: completes && (() => this.name.cycle(-1)),
    }[key];
  }

  keyInGrid({ key, target, ctrlKey, metaKey, shiftKey }) {
    if (ctrlKey || metaKey) {
      const history = (action) => () => this.history(action);
      return { a: () => this.tickAll(), z: history(shiftKey ? "redo" : "undo"), y: history("redo") }[key.toLowerCase()];
    }
    if (key === "?") return () => (this.help.hidden = !this.help.hidden);
    if (key === "Escape") return () => (this.lightbox.hidden ? this.root.closest(".jp-Cell")?.focus() : this.closeLightbox());
    const tile = this.page.tiles[this.cursor];
    if (!tile || (target.tagName === "BUTTON" && ["Enter", " "].includes(key))) return undefined;
    const columns = getComputedStyle(this.tiles).gridTemplateColumns.split(" ").length;
    const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
    if (key in steps) return () => this.moveCursor(steps[key]);
    const command = {
      " ": () => this.tick(this.cursor, shiftKey),
      Enter: () => (this.lightbox.hidden ? !shiftKey && this.confirm() : this.closeLightbox()),
      PageDown: () => this.send("turn", { pages: 1 }),
      PageUp: () => this.send("turn", { pages: -1 }),
      Delete: () => this.decide("discard", { ticked: [tile.row] }),
      "+": () => (this.lightbox.hidden ? this.enlarge(this.cursor) : this.closeLightbox()),
      "=": () => this.send("show", { view: ["similar", tile.row] }),
    }[key];
    if (!command && (key.length === 1 || ["Backspace", "Dead", "Process"].includes(key))) {
      this.lightbox.hidden = true;
      this.name.input.focus();
      this.name.input.select(); // the key itself then lands in the box, and replaces the offer
    }
    return command;
  }
}

export default {
  render({ model, el }) {
    const view = new GridView(model);
    const draw = () => view.draw();
    const receive = (message) => view.receive(message);
    model.on("change:page", draw);
    model.on("msg:custom", receive);
    el.append(view.root);
    return () => {
      view.stopWaiting();
      model.off("change:page", draw);
      model.off("msg:custom", receive);
    };
  },
};
