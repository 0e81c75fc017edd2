// Replaces the fragments that differ from a newly rendered page, except those the user is editing.
const renderedMarkup = new WeakMap();

// The CSRF token and the request ID differ in every response, so they must not be compared.
const getComparableMarkup = (element) => element.outerHTML.replace(/name="(csrf_token|request_id)" value="[^"]*"/g, "");

export function recordMarkup(page) {
  for (const fragment of page.querySelectorAll("[data-fragment], #entries > li")) {
    renderedMarkup.set(fragment, getComparableMarkup(fragment));
  }
}

function isFieldDirty(field) {
  if (field.matches("select")) {
    return field.selectedIndex !== Math.max([...field.options].findIndex((option) => option.defaultSelected), 0);
  }
  return field.value !== field.defaultValue;
}

export function hasUnsavedInput(element) {
  const fields = element.querySelectorAll("textarea, select, input:not([type=hidden], [type=checkbox], [type=radio], [type=number])");
  return Boolean(element.querySelector("[data-unsaved]")) || [...fields].some(isFieldDirty);
}

// An open editor counts even without input. It must keep the revision that it was opened at, so
// that the server detects a conflicting change when it is saved.
function isBeingEdited(fragment, submittedForm) {
  return !fragment.contains(submittedForm) && (hasUnsavedInput(fragment) || Boolean(fragment.querySelector(".editor[open]")));
}

// Returns whichever of the two fragments is in the document afterwards.
function patchFragment(oldFragment, newFragment, submittedForm) {
  const isUnchanged = renderedMarkup.get(oldFragment) === renderedMarkup.get(newFragment) && !oldFragment.contains(submittedForm);
  if (isUnchanged || newFragment.hasAttribute("data-unchanged") || isBeingEdited(oldFragment, submittedForm)) return oldFragment;
  for (const details of oldFragment.querySelectorAll("details[id][open]")) {
    newFragment.querySelector(`#${details.id}`)?.setAttribute("open", "");
  }
  // The value includes the revision. Only the user's own change keeps a changed entry selected.
  for (const oldCheckbox of oldFragment.querySelectorAll("[name=ticked]:checked")) {
    const newCheckbox = newFragment.querySelector(oldFragment.contains(submittedForm) ? `#${oldCheckbox.id}` : `[value="${oldCheckbox.value}"]`);
    if (newCheckbox) newCheckbox.checked = true;
  }
  oldFragment.replaceWith(newFragment);
  return newFragment;
}

function patchEntryList(list, newList, submittedForm) {
  const orderedEntries = [...newList.children].map((newEntry) => {
    const oldEntry = document.getElementById(newEntry.id);
    return oldEntry ? patchFragment(oldEntry, newEntry, submittedForm) : newEntry;
  });
  const editError = newList.ownerDocument.querySelector("[data-edit-error]");
  for (const entry of [...list.children]) {
    if (!orderedEntries.includes(entry) && !isBeingEdited(entry, editError ? null : submittedForm)) entry.remove();
  }
  let cursor = list.firstElementChild;
  for (const entry of orderedEntries) {
    while (cursor && !orderedEntries.includes(cursor)) cursor = cursor.nextElementSibling;
    if (entry === cursor) cursor = cursor.nextElementSibling;
    else list.insertBefore(entry, cursor);
  }
}

// The browser's scroll anchoring fails when the anchor element is replaced, so it is done here.
// The list item of a submitted row of buttons keeps its height too, so that no control moves.
function preserveScrollAndFocus(submittedForm, mutateDom) {
  const submittedItem = submittedForm?.isConnected && submittedForm.matches(".row") ? submittedForm.closest("li[id]") : null;
  const visibleEntries = [...document.querySelectorAll(".entry")].filter((entry) => {
    const { top, bottom } = entry.getBoundingClientRect();
    return bottom > 0 && top < innerHeight;
  });
  const oldAnchor = visibleEntries.find((entry) => entry.matches(".active")) ?? visibleEntries[0] ?? submittedItem;
  const oldTop = oldAnchor?.getBoundingClientRect().top;
  const oldHeight = submittedItem?.getBoundingClientRect().height;
  const focusedElement = document.activeElement;
  const focusFallback = focusedElement.closest("[id]");
  mutateDom();
  const newItem = submittedItem && !submittedItem.querySelector(".stale-notice") && document.getElementById(submittedItem.id);
  if (newItem) newItem.style.minHeight = `${oldHeight}px`;
  const newAnchor = oldAnchor && document.getElementById(oldAnchor.id);
  if (newAnchor && (scrollY > 0 || submittedItem)) scrollBy(0, newAnchor.getBoundingClientRect().top - oldTop);
  if (document.activeElement !== focusedElement) {
    (focusedElement.isConnected ? focusedElement : document.getElementById(focusFallback?.id))?.focus({ preventScroll: true });
  }
}

// Copies text that was typed after `oldForm` was sent as `body` into the form that replaced it.
function restoreLateInput(oldForm, body, focusedElement) {
  if (oldForm.isConnected) return;
  const container = document.getElementById(oldForm.closest("[data-fragment], .entry")?.id);
  for (const oldField of oldForm.querySelectorAll("textarea[name], input[name]:not([type]), input[name][type=text]")) {
    if (oldField.value === body.get(oldField.name)) continue;
    const newField = container?.querySelector(`${oldField.localName}[name="${oldField.name}"]:not([type=hidden])`);
    if (!newField) continue;
    newField.value = oldField.value;
    newField.closest("details")?.setAttribute("open", "");
    if (oldField !== focusedElement) continue;
    newField.focus({ preventScroll: true });
    newField.setSelectionRange(oldField.selectionStart, oldField.selectionEnd);
  }
}

// Updates the document from `newPage`, then dispatches "patched" with `submittedForm` as its detail.
export function patchPage(newPage, submittedForm = null, submittedBody = null) {
  const focusedElement = document.activeElement;
  recordMarkup(newPage);
  const csrfToken = newPage.querySelector("[name=csrf_token]").value;
  preserveScrollAndFocus(submittedForm, () => {
    for (const newFragment of newPage.querySelectorAll("[data-fragment]")) {
      patchFragment(document.getElementById(newFragment.id), newFragment, submittedForm);
    }
    const newList = newPage.getElementById("entries");
    if (newList) patchEntryList(document.getElementById("entries"), newList, submittedForm);
  });
  if (submittedForm) restoreLateInput(submittedForm, submittedBody, focusedElement);
  for (const field of document.querySelectorAll("[name=csrf_token]")) field.value = csrfToken;
  document.title = newPage.title;
  document.dispatchEvent(new CustomEvent("patched", { detail: submittedForm }));
}
