// Tracks the active entry of the review page, and opens and closes entry editors.
import { highlightSentences, mobileLayout, scrollToSentence } from "./document_viewer.js";
import { hasUnsavedInput } from "./dom_patch.js";
import { refreshPage } from "./live_updates.js";
import { showMessages } from "./messages.js";
import { setTargetEntry } from "./selection.js";

let activeEntryId = null;

export const getActiveEntry = () => document.getElementById(activeEntryId);
export const getCitedLocations = (element) => JSON.parse(element?.dataset.locations ?? "[]");

// Activates the first entry only once. If the active entry is deleted, no other takes its place.
export function activateInitialEntry() {
  if (!activeEntryId) activateEntry(document.querySelector(".entry:target") ?? document.querySelector(".entry"));
}

// Returns whether half of `entry` is visible, or enough of it to fill a quarter of the viewport.
export function isEntryOnScreen(entry) {
  const isCoveredByViewer = mobileLayout.matches && document.body.matches(".viewer-open");
  const minY = Math.max(document.getElementById("toolbar").getBoundingClientRect().bottom, 0);
  const maxY = (isCoveredByViewer && document.querySelector(".viewer")?.getBoundingClientRect().top) || innerHeight;
  const { top, bottom, height } = entry.getBoundingClientRect();
  const visibleHeight = Math.min(bottom, maxY) - Math.max(top, minY);
  return visibleHeight > 0 && visibleHeight >= Math.min(height, innerHeight / 2) / 2;
}

export function renderActiveEntry() {
  const activeEntry = getActiveEntry();
  for (const entry of document.querySelectorAll(".entry")) entry.classList.toggle("active", entry === activeEntry);
  highlightSentences(getCitedLocations(activeEntry));
  setTargetEntry(activeEntry);
}

export function activateEntry(entry) {
  if (!entry || entry.id === activeEntryId) return;
  activeEntryId = entry.id;
  renderActiveEntry();
  scrollToSentence(getCitedLocations(entry));
}

export function focusEntry(entry) {
  activateEntry(entry);
  entry?.focus({ preventScroll: true });
  entry?.scrollIntoView({ block: "nearest" });
}

export function openEditor(entry) {
  const editor = entry.querySelector(".editor");
  editor.open = true;
  editor.querySelector("[name=question]").focus({ preventScroll: true });
  editor.scrollIntoView({ block: "nearest" });
}

for (const type of ["click", "focusin"]) {
  document.addEventListener(type, ({ target }) => activateEntry(target.closest(".entry")));
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-key=e]")) openEditor(target.closest(".entry"));
});

// Cancel closes the editor and refreshes, because an entry is not updated while its editor is open.
document.addEventListener("reset", ({ target }) => {
  const editor = target.closest(".editor");
  if (!editor) return;
  editor.open = false;
  editor.removeAttribute("data-unsaved");
  editor.closest(".entry").focus();
  refreshPage();
});

// A bulk decision applies to the saved text, so it is refused while one of its entries has unsaved input.
document.addEventListener("submit", (event) => {
  if (event.target.id !== "bulk") return;
  const selector = event.submitter?.name === "drafts" ? ".entry.draft" : ".entry:has([name=ticked]:checked)";
  const entries = [...document.querySelectorAll(selector)];
  const editedEntry = entries.find(hasUnsavedInput);
  if (!editedEntry) return entries.forEach((entry) => (entry.querySelector(".editor").open = false));
  event.preventDefault();
  showMessages([`Nothing was changed, because your edit of No. ${editedEntry.dataset.rank} is not saved. Save or cancel it first.`]);
  openEditor(editedEntry);
}, { capture: true });

document.addEventListener("submitted", ({ target }) => {
  if (target.id === "bulk") target.reset();
});
