// Submits forms and polls for changes without navigating. The server renders the whole page for
// every request, and dom_patch.js replaces the fragments that changed.
import { patchPage, recordMarkup } from "./dom_patch.js";
import { showMessages } from "./messages.js";

const BUSY_POLL_INTERVAL_MS = 1000;
const IDLE_POLL_INTERVAL_MS = 15000;
const UNREACHABLE_MESSAGE = "The service cannot be reached. Nothing was lost: try again in a moment.";
const SIGNED_OUT_MESSAGE = "You are signed out. Sign in again in another tab, then repeat this.";

// Requests run one at a time, so that an older response never overwrites a newer one.
let requestQueue = Promise.resolve();
let pollTimer;
let pendingSubmissionCount = 0;

export const isSubmitting = () => pendingSubmissionCount > 0;

function enqueueRequest(task) {
  const result = requestQueue.then(task);
  requestQueue = result.catch(reportError);
  return result;
}

// `isPatchable` is false for an error page or the sign-in page.
async function fetchPage(url, options) {
  const versionId = document.querySelector("[data-version]")?.dataset.version;
  const headers = versionId ? { "X-Shown-Version": versionId } : {};
  headers["X-Shown-Entries"] = [...document.querySelectorAll(".entry")].map(({ id }) => id.replace("entry-", "")).join(" ");
  const response = await fetch(url, { ...options, headers });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  return { response, page, isPatchable: Boolean(page.querySelector("[data-refresh-url]")) };
}

function getErrorMessage({ response, page }) {
  if (page.querySelector("[type=password]")) return SIGNED_OUT_MESSAGE;
  const message = page.querySelector("main .card p")?.textContent;
  return message ?? `The service refused this (${response.status} ${response.statusText}).`;
}

// Shows the server's confirmation form in a modal dialog, and resolves to the user's decision.
function requestConfirmation(confirmationForm) {
  const { promise, resolve } = Promise.withResolvers();
  const dialog = document.createElement("dialog");
  dialog.setAttribute("aria-labelledby", "confirmation-title");
  confirmationForm.method = "dialog";
  document.body.appendChild(dialog).append(confirmationForm);
  dialog.querySelector("a").addEventListener("click", (event) => {
    event.preventDefault();
    dialog.close();
  });
  dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(Boolean(dialog.returnValue));
  });
  dialog.showModal();
  return promise;
}

// Posts `body` to `url` and patches the page. Resolves to { isSuccess, errors, notices }.
// On success, `form` receives a "submitted" event.
export function postForm(url, body, form) {
  return enqueueRequest(async () => {
    const sendRequest = () => fetchPage(url, { method: "POST", body }).catch(() => null);
    let result = await sendRequest();
    const confirmationForm = result?.page.getElementById("confirmation");
    if (confirmationForm) {
      if (!(await requestConfirmation(confirmationForm))) return { isSuccess: false, errors: [], notices: [] };
      body.set("confirmed", "1");
      result = await sendRequest();
    }
    if (!result?.isPatchable) {
      return { isSuccess: false, errors: [result ? getErrorMessage(result) : UNREACHABLE_MESSAGE], notices: [] };
    }
    const getTexts = (selector) => [...result.page.querySelectorAll(selector)].map((element) => element.textContent);
    const errors = getTexts("#messages .error, [data-edit-error]");
    const notices = getTexts("#messages .notice");
    const isSuccess = result.response.ok && !errors.length;
    if (isSuccess) form?.dispatchEvent(new Event("submitted", { bubbles: true }));
    // The request ID changes only after a response, so a retry after a lost response has no effect.
    if (form?.elements.request_id) form.elements.request_id.value = crypto.getRandomValues(new Uint32Array(4)).join("-");
    patchPage(result.page, form, body);
    schedulePoll();
    return { isSuccess, errors, notices };
  });
}

export function refreshPage() {
  return enqueueRequest(async () => {
    const url = document.querySelector("[data-refresh-url]").dataset.refreshUrl;
    const result = document.hidden ? null : await fetchPage(url).catch(() => null);
    if (result?.response.status === 404) return showMessages([getErrorMessage(result)]);
    // A click is lost if its element is replaced between mousedown and mouseup.
    if (result?.isPatchable && !document.querySelector(":is(a, button, summary):active")) patchPage(result.page);
    schedulePoll();
  });
}

function schedulePoll() {
  clearTimeout(pollTimer);
  const isBusy = document.querySelector("[data-in-progress]");
  pollTimer = setTimeout(refreshPage, isBusy ? BUSY_POLL_INTERVAL_MS : IDLE_POLL_INTERVAL_MS);
}

async function handleSubmit(event) {
  const form = event.target;
  if (event.defaultPrevented || !form.hasAttribute("data-ajax")) return;
  event.preventDefault();
  if (form.ariaBusy) return;
  const url = event.submitter?.getAttribute("formaction") ?? form.action;
  const body = new FormData(form, event.submitter);
  form.ariaBusy = "true";
  const rank = form.closest(".entry")?.dataset.rank;
  pendingSubmissionCount += 1;
  const { errors, notices } = await postForm(url, body, form).finally(() => {
    form.ariaBusy = null;
    pendingSubmissionCount -= 1;
  });
  if (form.hasAttribute("data-closes-popover") || errors.length) document.querySelector(":popover-open")?.hidePopover();
  showMessages(errors.map((text) => (rank ? `No. ${rank}: ${text}` : text)), notices);
  document.dispatchEvent(new Event("submissionfinished"));
}

export function enableLiveUpdates() {
  recordMarkup(document);
  document.addEventListener("submit", handleSubmit);
  document.addEventListener("visibilitychange", refreshPage);
  schedulePoll();
}
