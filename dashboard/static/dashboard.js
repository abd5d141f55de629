// The pages work without this. It keeps them current, asks before a button acts, and adds keys.
"use strict";

const refreshEvery = 2000;
const byId = (id) => document.getElementById(id);

async function refresh() {
  if (!byId("content").hasAttribute("data-live")) return;
  if (!document.hidden && !isBusy()) {
    byId("offline").hidden = await update().catch(() => false);
  }
  setTimeout(refresh, refreshEvery);
}

// A page holds still while someone decides, types or selects text on it.
function isBusy() {
  return byId("confirm").open || document.activeElement.matches("input, select") || !getSelection().isCollapsed;
}

async function update() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
  if (response.status === 401) location.reload();
  if (response.status >= 500) return false;
  const next = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!isBusy()) {
    for (const id of ["content", "menu", "pulse"]) patch(byId(id), next.getElementById(id));
  }
  return true;
}

// patch changes only what differs, so that focus, scrolling and tooltips stay.
function patch(old, next) {
  if (old.isEqualNode(next)) return;
  // A form that now does something else must not inherit the focus.
  if (old.nodeName !== next.nodeName || old.nodeType !== Node.ELEMENT_NODE || old.getAttribute("action") !== next.getAttribute("action")) {
    old.replaceWith(next);
    return;
  }
  if (old.nodeName !== "DETAILS") {
    for (const name of old.getAttributeNames()) if (!next.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of next.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const olds = [...old.childNodes];
  const nexts = [...next.childNodes];
  nexts.forEach((child, i) => (i < olds.length ? patch(olds[i], child) : old.append(child)));
  olds.slice(nexts.length).forEach((child) => child.remove());
}

function confirmFirst(event) {
  const form = event.target;
  if (!form.dataset.question) return;
  event.preventDefault();
  const [dialog, agree, pressed] = [byId("confirm"), byId("agree"), form.querySelector("button")];
  byId("question").textContent = form.dataset.question;
  agree.textContent = pressed.textContent;
  agree.className = pressed.classList.contains("danger") ? "danger" : "primary";
  agree.onclick = () => {
    pressed.disabled = true;
    form.submit();
  };
  dialog.showModal();
}

function shortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || !byId("menu") || event.target.closest("input, select, dialog")) return;
  if (event.key === "/") {
    event.preventDefault();
    const field = document.querySelector(".search label input");
    if (field) field.focus();
    else byId("menu").children[1].click();
  } else if (/^[1-9]$/.test(event.key)) {
    byId("menu").children[event.key - 1]?.click();
  }
}

document.addEventListener("submit", confirmFirst);
document.addEventListener("keydown", shortcut);
setTimeout(refresh, refreshEvery / 4);
