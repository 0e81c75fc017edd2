// Lazily loads the pages of the document viewer, and highlights cited sentences.
// A location is [start, end, page] from the server. Its offsets count code points, while JavaScript
// strings count UTF-16 code units, so no offset is computed here.
const LOAD_DEBOUNCE_MS = 120;
export const mobileLayout = matchMedia("(max-width: 50rem)");

const pageRequests = new WeakMap();
let citedEndOffsets = new Set();
let pane = null;
let latestScrollId = 0;

const isRendered = (element) => element.getClientRects().length > 0;
export const getVisibleSentences = (container = pane) => [...(container?.querySelectorAll(".sentence") ?? [])].filter(isRendered);

export function loadViewerPage(page) {
  if (!pageRequests.has(page)) pageRequests.set(page, fetchViewerPage(page).catch(() => pageRequests.delete(page)));
  return pageRequests.get(page);
}

async function fetchViewerPage(page) {
  const response = await fetch(page.querySelector(".placeholder").href, { redirect: "error" });
  if (!response.ok) throw new Error(response.statusText);
  page.innerHTML = await response.text();
  applyHighlights(page);
  page.dispatchEvent(new Event("viewerpageloaded", { bubbles: true }));
}

function applyHighlights(container) {
  for (const sentence of container.querySelectorAll(".sentence")) {
    sentence.classList.toggle("cited", citedEndOffsets.has(+sentence.dataset.end));
  }
}

function findViewerPage([start, , pageNumber]) {
  const pages = [...pane.children];
  return pageNumber ? pages[pageNumber - 1] : pages.findLast((page) => +page.dataset.start <= start);
}

function scrollPaneTo(element, margin) {
  pane.scrollTop += element.getBoundingClientRect().top - pane.getBoundingClientRect().top - margin;
}

export function highlightSentences(locations) {
  citedEndOffsets = new Set(locations.map(([, end]) => end));
  if (pane) applyHighlights(pane);
}

// Scrolls to the first of `locations`, and resolves to its sentence element if there is one.
export async function scrollToSentence(locations) {
  const page = pane && locations.length && findViewerPage(locations[0]);
  if (!page || !isRendered(pane)) return null;
  const scrollId = ++latestScrollId;
  // Load the previous page too: if it loaded afterwards, its new height would shift the sentence.
  await Promise.all([page.previousElementSibling, page].filter(Boolean).map(loadViewerPage));
  if (scrollId !== latestScrollId) return null;
  const firstSentence = getVisibleSentences(page).find((sentence) => +sentence.dataset.end === locations[0][1]);
  scrollPaneTo(firstSentence ?? page, firstSentence ? pane.clientHeight / 3 : 8);
  return firstSentence;
}

// Loading is debounced, so that fast scrolling does not fetch every page it passes.
const loadTimers = new WeakMap();
let pageObserver;

function handleIntersections(intersections) {
  for (const { target, isIntersecting } of intersections) {
    clearTimeout(loadTimers.get(target));
    if (isIntersecting) loadTimers.set(target, setTimeout(loadViewerPage, LOAD_DEBOUNCE_MS, target));
  }
}

// Observes the pages of the viewer. Returns true if the viewer was replaced since the last call.
export function attachViewer() {
  const currentPane = document.querySelector(".viewer-pages");
  if (currentPane === pane) return false;
  pane = currentPane;
  pageObserver?.disconnect();
  if (!pane) return true;
  pageObserver = new IntersectionObserver(handleIntersections, { root: pane, rootMargin: "50% 0px" });
  for (const page of pane.children) pageObserver.observe(page);
  // A page image is too small to read on a phone.
  if (mobileLayout.matches) document.getElementById("text-view")?.setAttribute("checked", "");
  return true;
}

document.addEventListener("change", ({ target }) => {
  const page = target.id === "go-to-page" && pane.children[target.valueAsNumber - 1];
  if (page) scrollPaneTo(page, 8);
});
