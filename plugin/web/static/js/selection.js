// Sentence selection in the document viewer: by click or touch, by dragging, or with the keyboard.
import { getVisibleSentences, loadViewerPage } from "./document_viewer.js";

const selectedSpans = new Map(); // start offset -> end offset
let rangeAnchor = null; // the start offset from which a shift-click extends the selection
let targetEntry = null;

function renderSelection() {
  for (const sentence of document.querySelectorAll(".sentence")) sentence.ariaChecked = selectedSpans.has(sentence.dataset.start);
  const form = document.getElementById("selection");
  if (!form) return;
  form.hidden = !selectedSpans.size;
  document.getElementById("source-hint").hidden = !form.hidden;
  form.elements.spans.value = [...selectedSpans].map((span) => span.join(":")).join(" ");
  form.querySelector("output").textContent = `${selectedSpans.size} ${selectedSpans.size === 1 ? "sentence" : "sentences"} selected`;
  Object.assign(form.elements.entry, {
    hidden: !targetEntry,
    value: targetEntry?.dataset.idAndRevision ?? "",
    textContent: `Use for No. ${targetEntry?.dataset.rank}`,
  });
}

// Sets the entry whose citations the "Use for No." button replaces with the selection.
export function setTargetEntry(entry) {
  targetEntry = entry;
  renderSelection();
}

export function clearSelection() {
  selectedSpans.clear();
  rangeAnchor = null;
  renderSelection();
}

function selectSentences(sentences) {
  for (const { dataset } of sentences) selectedSpans.set(dataset.start, dataset.end);
  getSelection().removeAllRanges();
  renderSelection();
}

function toggleSentence(sentence, shouldExtend) {
  const start = +sentence.dataset.start;
  const [minStart, maxStart] = [start, shouldExtend ? (rangeAnchor ?? start) : start].sort((a, b) => a - b);
  rangeAnchor = start;
  if (minStart === maxStart && selectedSpans.delete(sentence.dataset.start)) renderSelection();
  else selectSentences(getVisibleSentences().filter(({ dataset }) => minStart <= dataset.start && dataset.start <= maxStart));
}

// `origin` is a sentence or the scroll container. From the container, the top sentence gets focus.
async function focusAdjacentSentence(origin, isForward) {
  const page = origin.closest(".viewer-page");
  const adjacentPage = isForward ? page?.nextElementSibling : page?.previousElementSibling;
  if (adjacentPage) await loadViewerPage(adjacentPage);
  const sentences = getVisibleSentences();
  const top = origin.getBoundingClientRect().top;
  const nextSentence = page
    ? sentences[sentences.indexOf(origin) + (isForward ? 1 : -1)]
    : sentences.find((sentence) => sentence.getBoundingClientRect().top >= top);
  nextSentence?.focus();
}

document.addEventListener("click", (event) => {
  if (!event.target.closest(".viewer-pages")) return;
  const textSelection = getSelection();
  const clickedSentence = event.target.closest(".sentence");
  const isDrag = !event.shiftKey && !textSelection.isCollapsed;
  const draggedSentences = isDrag ? getVisibleSentences().filter((sentence) => textSelection.containsNode(sentence, true)) : [];
  if (draggedSentences.length) selectSentences(draggedSentences);
  else if (clickedSentence) toggleSentence(clickedSentence, event.shiftKey);
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (!target.closest(".viewer-pages") || event.ctrlKey || event.metaKey || event.altKey) return;
  if (key.startsWith("Arrow")) focusAdjacentSentence(target, key === "ArrowDown" || key === "ArrowRight");
  else if ((key === " " || key === "Enter") && target.matches(".sentence")) toggleSentence(target, event.shiftKey);
  else return;
  event.preventDefault();
});

document.addEventListener("viewerpageloaded", renderSelection);
for (const type of ["submitted", "reset"]) {
  document.addEventListener(type, (event) => {
    if (event.target.id !== "selection") return;
    event.preventDefault();
    clearSelection();
  });
}
