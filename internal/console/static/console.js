// Every page works without this script. It keeps the part with the id "live" fresh, asks before a
// form with data-confirm is sent, and adds two keys: "/" goes to the search field, and Ctrl+Enter
// sends the editor.
"use strict";

const pace = 3000;
const focusable = "a[href], button, summary";

// busy reports whether replacing the part would take something from under the user's hands.
function busy(part) {
  const selection = getSelection();
  return part.querySelector("details[open], :active") || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

function replace(part, fresh) {
  const focused = [...part.querySelectorAll(focusable)].indexOf(document.activeElement);
  const was = document.activeElement.outerHTML;
  const scrolled = [...part.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  part.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, i) => { box.scrollLeft = scrolled[i] ?? 0; });
  if (focused >= 0) {
    const controls = [...fresh.querySelectorAll(focusable)];
    [controls[focused], ...controls].find((c) => c?.outerHTML === was)?.focus({ preventScroll: true });
  }
}

async function refresh() {
  const part = document.getElementById("live");
  if (!document.hidden) {
    let fresh = null;
    try {
      const answer = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
      if (answer.redirected) return reopenPage(); // the session has ended
      if (answer.status === 403 || answer.status === 404) return location.reload(); // that page says why, and is not live
      fresh = new DOMParser().parseFromString(await answer.text(), "text/html").getElementById("live");
    } catch {
      // told below
    }
    document.getElementById("offline").hidden = fresh !== null;
    part.classList.toggle("stale", fresh === null);
    if (fresh && !busy(part) && !fresh.isEqualNode(part)) replace(part, fresh);
  }
  setTimeout(refresh, pace);
}

if (document.getElementById("live")) setTimeout(refresh, pace);
const current = document.querySelector("nav [aria-current]");
if (current) current.closest("nav").scrollLeft = current.offsetLeft - innerWidth / 3; // on a phone, the menu is one row

document.addEventListener("submit", (event) => {
  if (!event.submitter?.dataset.confirm) return;
  const chosen = event.target.querySelector("option[data-confirm]:checked"); // its question names it
  const question = (chosen ?? event.submitter).dataset.confirm;
  if (!confirm(question)) event.preventDefault();
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey) && event.target.matches("textarea")) {
    event.target.form.requestSubmit();
  }
});
