// Saves the draft as it is typed. The server reads the form and draws the page; this only swaps in what it drew.

const PAUSE_BEFORE_SAVING_MS = 400;
const INSERT = /\$\{\{(.*?)\}\}/s;

let timer = null;
let unsaved = false;
let pending = 0;
let queue = Promise.resolve();

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

// Saving

function changed() {
  unsaved = true;
  showSaving();
  clearTimeout(timer);
  timer = setTimeout(save, PAUSE_BEFORE_SAVING_MS);
}

/** One request at a time, since each must carry the revision that the one before it made. */
function save({ pressed = null, redraw = false } = {}) {
  clearTimeout(timer);
  pending += 1;
  queue = queue.then(async () => {
    try {
      if (unsaved || redraw) await send(pressed, redraw);
    } catch (error) {
      unsaved = true;
      const notice = byId("not-saved");
      notice.querySelector("[data-cause]").textContent = error.cause ?? notice.dataset.offline;
      notice.hidden = false;
      all("dialog[open]").forEach((dialog) => dialog.close());
    }
    pending -= 1;
    showSaving();
  });
  return queue;
}

async function send(pressed, redraw) {
  const form = byId("draft");
  const body = new URLSearchParams(new FormData(form));
  if (pressed) body.set("do", pressed);
  unsaved = false;
  const answer = await fetch(form.getAttribute("action"), { method: "POST", body, headers: { Accept: "application/json" } });
  const result = await answer.json();
  if (!answer.ok) throw new Error("The draft was not saved.", { cause: result.error });
  for (const input of all("[name=revision]")) input.value = result.revision;
  byId("not-saved").hidden = true;
  const page = new DOMParser().parseFromString(await (await fetch(result.next)).text(), "text/html");
  if (!page.getElementById("draft")) throw new Error("The page could not be loaded.");
  if (redraw) replacePage(page, result.next);
  else replaceLiveParts(page);
}

function replaceLiveParts(page) {
  for (const part of all("[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && fresh.innerHTML !== part.innerHTML) part.replaceChildren(...fresh.childNodes);
  }
  markMistakes();
}

function replacePage(page, address) {
  const { name, value } = document.activeElement;
  const opened = all("details.more[open]").map((details) => details.id);
  const isSamePart = page.querySelector("[name=part]").value === byId("draft").elements.part.value;
  byId("main").replaceChildren(...page.getElementById("main").childNodes);
  history.replaceState(null, "", address);
  if (isSamePart) opened.forEach((id) => byId(id)?.setAttribute("open", ""));
  prepare();
  const again = name && all("#main [name]:enabled").find((each) => each.name === name && each.value === value);
  const first = all(".panel :is(textarea, select, input:not([type=hidden]))").find((each) => each.offsetParent);
  (again?.offsetParent ? again : first)?.focus({ preventScroll: true });
}

function showSaving() {
  const isBusy = pending > 0 || (unsaved && byId("not-saved").hidden);
  byId("saving").hidden = !isBusy;
  byId("saved").hidden = isBusy;
}

/** A button may change what the other fields mean, so nothing can be typed until the form is drawn again. */
async function saveAndRedraw(pressed) {
  const block = (event) => event.preventDefault();
  const blocked = ["beforeinput", "click"];
  blocked.forEach((type) => document.addEventListener(type, block, true));
  if (pressed === "undo") await save();
  await save({ pressed, redraw: true });
  blocked.forEach((type) => document.removeEventListener(type, block, true));
}

// Widgets

function prepare(root = document) {
  all("[data-switch]", root).forEach(showCase);
  all("[data-condition]", root).forEach(fitCondition);
  all("[data-message]", root).forEach(preview);
  markMistakes();
}

function markMistakes() {
  for (const field of all("[data-field]")) {
    const isWrong = Boolean(field.querySelector(":scope > .mistakes > *"));
    if (isWrong) field.closest("details")?.setAttribute("open", "");
    for (const input of all("input, select, textarea", field)) {
      if (input.closest("[data-field]") === field) input.setAttribute("aria-invalid", isWrong);
    }
  }
}

function showCase(line) {
  const chosen = line.querySelector("select").value;
  for (const part of all("[data-case]", line)) part.hidden = part.dataset.case !== chosen;
}

function pick(menu) {
  const text = menu.nextElementSibling;
  text.value = menu.value;
  text.hidden = !("other" in menu.selectedOptions[0].dataset);
  if (!text.hidden) text.focus();
}

function fitCondition(row) {
  const { kind } = row.querySelector("[data-pick] select").selectedOptions[0].dataset;
  const comparison = row.querySelector("[data-comparison]");
  const value = row.querySelector("[data-value]");
  comparison.hidden = kind === "expression";
  for (const option of comparison.options) option.hidden = option.disabled = !comparison.hidden && option.dataset.kind !== kind;
  if (comparison.selectedOptions[0].hidden) [...comparison.options].find((option) => !option.hidden).selected = true;
  const blank = comparison.hidden ? "text" : comparison.selectedOptions[0].dataset.blank;
  value.hidden = blank === "none";
  value.type = blank === "number" || blank === "days" ? "number" : "text";
  value.classList.toggle("mono", comparison.hidden);
  row.querySelector("[data-days]").hidden = blank !== "days";
}

function preview(message) {
  const parts = message.querySelector("textarea").value.trim().split(INSERT);
  const offered = [...message.querySelector("[data-insert]").options];
  message.querySelector("[data-bubble]").replaceChildren(
    ...parts.map((part, at) => {
      if (at % 2 === 0) return part;
      const read = part.trim().replace(/^default\(([^,]+),.*/s, "$1");
      const known = offered.find(({ value }) => value === read || value.startsWith(`default(${read},`));
      return Object.assign(document.createElement("mark"), { textContent: known?.text || part.trim() });
    }),
  );
  const bytes = new TextEncoder().encode(parts.filter((_, at) => at % 2 === 0).join("")).length;
  const counter = message.querySelector("[data-bytes]");
  counter.querySelector("[data-count]").textContent = bytes;
  counter.querySelector("[data-more]").hidden = parts.length === 1;
  counter.classList.toggle("mistake", bytes > (counter.dataset.bytes || Infinity));
}

function insertValue(menu) {
  const text = menu.closest("[data-message]").querySelector("textarea");
  if (menu.value) text.setRangeText(`\${{ ${menu.value} }}`, text.selectionStart, text.selectionEnd, "end");
  menu.value = "";
  text.focus();
}

function addLine(button) {
  const template = button.previousElementSibling;
  const line = template.content.firstElementChild.cloneNode(true);
  template.before(line);
  prepare(line);
  line.querySelector("select, input").focus();
}

function goToLine(number) {
  const text = document.querySelector("textarea.yaml");
  const lines = text.value.split("\n");
  const start = lines.slice(0, number - 1).reduce((length, line) => length + line.length + 1, 0);
  text.focus();
  text.setSelectionRange(start, start + (lines[number - 1]?.length ?? 0));
  text.scrollTop = (number - 5) * parseFloat(getComputedStyle(text).lineHeight);
}

// Events

function typed({ target, isComposing }) {
  if (!target.closest("#draft")) return;
  if (target.matches("[data-redraw]")) return void setTimeout(saveAndRedraw);
  if (target.matches("[data-pick] select")) pick(target);
  if (target.matches("[data-insert]")) insertValue(target);
  prepare(target.closest("[data-field]") ?? target);
  // Half-typed pinyin is not part of the text yet.
  if (!isComposing) changed();
}

document.addEventListener("input", typed);
document.addEventListener("compositionend", typed);

document.addEventListener("submit", (event) => {
  if (event.target.id !== "draft") return void (unsaved = false);
  event.preventDefault();
  if (event.submitter?.value) saveAndRedraw(event.submitter.value);
  else save();
});

document.addEventListener("click", async (event) => {
  const clicked = event.target.closest("a[href], button");
  if (!clicked || event.defaultPrevented) return;
  const { dataset } = clicked;
  if ("where" in dataset) byId("draft").elements.where.value = dataset.where;
  if ("line" in dataset) goToLine(Number(dataset.line));
  if ("addLine" in dataset) addLine(clicked);
  if ("removeLine" in dataset) clicked.parentElement.remove();
  if ("addLine" in dataset || "removeLine" in dataset) changed();
  if ("reload" in dataset) {
    unsaved = false;
    location.reload();
  }
  if (clicked.href && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    await save();
    if (unsaved) byId("not-saved").scrollIntoView({ block: "center" });
    else if (clicked.matches(".part")) await showPart(clicked.href);
    else location.href = clicked.href;
  }
});

/** Without loading the page anew, so that the outline stays where it is scrolled to. */
async function showPart(address) {
  const page = await fetch(address)
    .then(async (answer) => new DOMParser().parseFromString(await answer.text(), "text/html"))
    .catch(() => null);
  if (!page?.getElementById("draft") || unsaved || pending) location.href = address;
  else replacePage(page, address);
}

addEventListener("beforeunload", (event) => {
  if (unsaved || pending) event.preventDefault();
});

prepare();
