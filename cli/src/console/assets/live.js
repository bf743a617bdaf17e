// @ts-check
// Keeps the parts of a page that are marked `data-live` up to date. Forms are never among them, so
// nothing that a person is about to decide on changes under their hands.

const PAUSE_MS = 2000;

/** @param {Document} fresh */
function update(fresh) {
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next || next.innerHTML === part.innerHTML) continue;
    const focused = part.contains(document.activeElement) && document.activeElement?.getAttribute("href");
    part.replaceChildren(...next.childNodes);
    if (focused) {
      [...part.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
    }
  }
}

/** @returns {Promise<string>} What is wrong, if anything. */
async function refresh() {
  try {
    const response = await fetch(location.href, { headers: { "x-refresh": "1" } });
    if (response.status === 401) return "Your session has ended. Reload the page to sign in.";
    if (!response.ok) return "The state cannot be read, so this page may be out of date.";
    update(new DOMParser().parseFromString(await response.text(), "text/html"));
    return "";
  } catch {
    return "The console cannot be reached, so this page may be out of date.";
  }
}

// For return.js.
localStorage.setItem("root", new URL(document.baseURI).pathname);

const warning = document.getElementById("stale");
while (warning && document.querySelector("main [data-live]")) {
  await new Promise((resume) => setTimeout(resume, PAUSE_MS));
  if (document.hidden) continue;
  const problem = await refresh();
  if (warning.textContent !== problem) warning.textContent = problem;
}

export {};
