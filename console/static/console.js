// What every page shares. Each behaviour is asked for by a data- attribute.

/** Like `fetch`, for a request that changes something. */
export function post(url, body, headers = {}) {
  const token = document.querySelector("meta[name=csrf-token]").content;
  return fetch(url, { method: "POST", body, headers: { "X-CSRF-Token": token, ...headers } });
}

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!menu.contains(event.target)) menu.open = false;
  }
  const opener = event.target.closest("[data-open]");
  if (opener) document.getElementById(opener.dataset.open).showModal();
  event.target.closest("[data-close]")?.closest("dialog").close();
  if (!event.target.closest("a, button, dialog") && getSelection().isCollapsed) {
    event.target.closest("tr")?.querySelector("td:first-child a.name")?.click();
  }
  if (event.target.closest("[data-back]") && history.length > 1) {
    event.preventDefault();
    history.back();
  }
});

document.addEventListener("change", (event) => {
  if (event.target.matches("form[data-auto-submit] :is(select, [type=checkbox])")) event.target.form.requestSubmit();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.select();
  }
  if (event.key === "Escape") document.querySelector("details.menu[open]")?.removeAttribute("open");
});

document.addEventListener("submit", (event) => {
  // A second click would make the change twice.
  const form = event.target;
  if (form.getAttribute("method") !== "post" || event.defaultPrevented) return;
  if (form.dataset.sent) event.preventDefault();
  form.dataset.sent = "true";
  setTimeout(() => delete form.dataset.sent, 3000);
});

// A graph that is wider than the screen opens at its middle.
for (const canvas of document.querySelectorAll(".canvas")) {
  canvas.scrollLeft = (canvas.scrollWidth - canvas.clientWidth) / 2;
}

// An element with an id and `data-refresh="SECONDS"` is replaced by its newer self, from this page's address or from
// its `data-source`, for as long as the newer one has the attribute too.
const refreshedAt = new WeakMap();
const asServed = new WeakMap();

function isInUse(element) {
  const selection = getSelection();
  const hasSelection = !selection.isCollapsed && element.contains(selection.anchorNode);
  return hasSelection || element.querySelector(":focus-visible, select:focus, details[open], dialog[open]");
}

async function refresh(element) {
  const answer = await fetch(element.dataset.source ?? location.href);
  if (answer.redirected) return location.reload();
  const newer = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById(element.id);
  element.classList.toggle("outdated", !newer);
  if (!newer || newer.outerHTML === asServed.get(element) || isInUse(element)) return;
  const scrolled = [...element.querySelectorAll(".scrolls")].map((each) => each.scrollLeft);
  asServed.set(newer, newer.outerHTML);
  element.replaceWith(newer);
  newer.querySelectorAll(".scrolls").forEach((each, index) => (each.scrollLeft = scrolled[index] ?? 0));
}

setInterval(() => {
  for (const element of document.querySelectorAll("[id][data-refresh]")) {
    if (!refreshedAt.has(element)) refreshedAt.set(element, Date.now());
    const isDue = Date.now() - refreshedAt.get(element) >= element.dataset.refresh * 1000;
    if (!isDue || document.hidden || isInUse(element)) continue;
    refreshedAt.set(element, Infinity);
    refresh(element)
      .catch(() => element.classList.add("outdated"))
      .finally(() => refreshedAt.set(element, Date.now()));
  }
}, 200);
