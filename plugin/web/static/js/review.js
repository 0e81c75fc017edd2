// Entry point of the review page: connects the entry list to the document viewer.
import { attachViewer, highlightSentences, mobileLayout, scrollToSentence } from "./document_viewer.js";
import { hasUnsavedInput } from "./dom_patch.js";
import { activateInitialEntry, focusEntry, getActiveEntry, getCitedLocations, openEditor, renderActiveEntry } from "./entries.js";
import { enableLiveUpdates } from "./live_updates.js";
import { clearSelection } from "./selection.js";
import "./shortcuts.js";

// Present when the page was opened from an answer, whose sentences stay highlighted until the user
// activates an entry.
const citedAnswer = document.getElementById("cited");

function syncViewerWithEntries() {
  if (attachViewer()) {
    clearSelection();
    scrollToSentence(getCitedLocations(getActiveEntry()));
  }
  if (getActiveEntry()) renderActiveEntry();
  else if (!citedAnswer) activateInitialEntry();
}

document.addEventListener("patched", ({ detail: form }) => {
  syncViewerWithEntries();
  if (form?.closest(".editor") && getActiveEntry()?.querySelector("[data-unsaved]")) openEditor(getActiveEntry());
});

// In the mobile layout, the viewer is a bottom sheet over the entries.
document.addEventListener("click", async (event) => {
  if (event.target.id === "hide-source") document.body.classList.remove("viewer-open");
  const link = event.target.closest("[data-show-source], [data-location]");
  if (!link) return;
  event.preventDefault();
  document.body.classList.add("viewer-open");
  const entry = link.closest(".entry");
  const locations = link.dataset.location
    ? [JSON.parse(link.dataset.location)]
    : getCitedLocations(link.closest("#cited") ?? getActiveEntry());
  if (mobileLayout.matches) entry?.scrollIntoView();
  highlightSentences(locations);
  const firstSentence = await scrollToSentence(locations);
  if (!entry) firstSentence?.focus({ preventScroll: true });
});

document.addEventListener("change", ({ target }) => {
  if (target.id === "text-view") scrollToSentence(getCitedLocations(getActiveEntry()));
});

addEventListener("beforeunload", (event) => {
  if (hasUnsavedInput(document.getElementById("entries"))) event.preventDefault();
});

enableLiveUpdates();
syncViewerWithEntries();
focusEntry(document.querySelector(".entry:target"));
citedAnswer?.querySelector("a").click();
