// Keyboard shortcuts of the review page. Most of them click a button on the page.
// Keys that are pressed during a submission are queued, and run in order on the updated page.
import { scrollToSentence } from "./document_viewer.js";
import { hasUnsavedInput } from "./dom_patch.js";
import { activateEntry, focusEntry, getActiveEntry, getCitedLocations, isEntryOnScreen } from "./entries.js";
import { isSubmitting } from "./live_updates.js";
import { showMessages } from "./messages.js";

const OFF_SCREEN_MESSAGE = "Nothing was changed, because no chosen entry is on screen. Choose one with j, k or a click.";
const TEXT_FIELD_SELECTOR = "input:not([type=checkbox]), select, textarea";

const keyQueue = []; // { key, entryId }; `entryId` is set if the user activated an entry before the key
let lastObservedEntryId; // the active entry when a key was last pressed or run
let cursorEntryId; // the entry that the next queued key applies to

const clickElement = (selector, container = document) => container?.querySelector(selector)?.click();

// A queued key must not take the focus from a field, or the user's typing would run shortcuts.
function selectEntry(entry) {
  if (document.activeElement.matches(TEXT_FIELD_SELECTOR)) activateEntry(entry);
  else focusEntry(entry);
}

// After the page's first or last entry, focus goes to the pagination link with `linkRel`.
function moveFocus(siblingProperty, linkRel) {
  const nextEntry = getActiveEntry()
    ? getActiveEntry()[siblingProperty]
    : ([...document.querySelectorAll(".entry")].find(isEntryOnScreen) ?? document.querySelector(".entry"));
  if (nextEntry) selectEntry(nextEntry);
  else document.querySelector(`[rel=${linkRel}]`)?.focus();
}

function runEntryAction(key) {
  const entry = getActiveEntry();
  if (!entry || !isEntryOnScreen(entry)) return showMessages([], [OFF_SCREEN_MESSAGE]);
  if (key === "x") return clickElement("[name=ticked]", entry);
  if (entry.querySelector(".editor[open]")) return;
  clickElement(`[data-key="${key}"]`, entry);
  if ("ar".includes(key)) selectEntry(entry.nextElementSibling);
}

async function focusViewer() {
  document.body.classList.add("viewer-open");
  const sentence = await scrollToSentence(getCitedLocations(getActiveEntry()));
  (sentence ?? document.querySelector(".viewer-pages"))?.focus({ preventScroll: true });
}

const SHORTCUTS = {
  j: () => moveFocus("nextElementSibling", "next"),
  k: () => moveFocus("previousElementSibling", "prev"),
  ...Object.fromEntries([..."ardJKx"].map((key) => [key, () => runEntryAction(key)])),
  e: () => clickElement("[data-key=e]", getActiveEntry()),
  u: () => clickElement("#undo"),
  s: focusViewer,
  n: () => clickElement("#selection:not([hidden]) #write-entry"),
  "?": () => document.getElementById("shortcuts").showPopover(),
};

function enqueueKey(key) {
  const entryId = getActiveEntry()?.id;
  keyQueue.push({ key, entryId: entryId === lastObservedEntryId ? null : entryId });
  lastObservedEntryId = entryId;
  runQueuedKeys();
}

function runQueuedKeys() {
  while (keyQueue.length && !isSubmitting()) {
    const { key, entryId } = keyQueue.shift();
    cursorEntryId = entryId ?? cursorEntryId;
    if (cursorEntryId !== getActiveEntry()?.id) selectEntry(document.getElementById(cursorEntryId));
    SHORTCUTS[key]?.();
    cursorEntryId = lastObservedEntryId = getActiveEntry()?.id;
    // The keys that follow "e" were typed for the editor.
    const field = document.activeElement;
    if (key === "e" && field.matches(".editor input")) {
      const text = keyQueue.splice(0).map((item) => item.key).join("");
      field.setRangeText(text, field.selectionStart, field.selectionEnd, "end");
    }
  }
}

document.addEventListener("submissionfinished", runQueuedKeys);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const editorForm = target.closest(".editor form");
  const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
  if (event.isComposing || document.querySelector(":popover-open, dialog[open]")) return;
  if (editorForm) {
    // With unsaved input, Escape only focuses Cancel, so that one accidental key discards nothing.
    if (key === "Escape" && hasUnsavedInput(editorForm.closest(".entry"))) editorForm.querySelector("[type=reset]").focus();
    else if (key === "Escape") editorForm.reset();
    if (key === "Enter" && hasModifier) clickElement(".primary", editorForm);
  } else if (key === "Escape" && target.closest(".viewer")) {
    document.body.classList.remove("viewer-open");
    focusEntry(getActiveEntry());
  } else if (!hasModifier && !target.matches(TEXT_FIELD_SELECTOR)) {
    const isEditorText = key.length === 1 && keyQueue.some((item) => item.key === "e");
    if (!isEditorText && !Object.hasOwn(SHORTCUTS, key)) return;
    event.preventDefault();
    if (!event.repeat || "jk".includes(key)) enqueueKey(key);
  }
});
