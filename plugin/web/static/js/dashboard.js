// Entry point of the dashboard: batch uploads, drag and drop, and filters.
import { enableLiveUpdates, postForm } from "./live_updates.js";
import { showMessages } from "./messages.js";

const form = document.getElementById("upload");
const fileInput = form.elements.file;
const maxFileBytes = +form.dataset.maxFileBytes;

// Each file has its own request, so the request size limit does not apply to the whole batch.
// An oversized file is not sent: the server may close the connection, and the browser then hides
// the error response.
async function uploadSequentially(files) {
  const errors = [];
  let sentCount = 0;
  form.inert = true;
  for (const [index, file] of files.entries()) {
    if (file.size > maxFileBytes) {
      errors.push(`${file.name} is over ${maxFileBytes / 2 ** 20} MB. Split it into smaller files.`);
      continue;
    }
    showMessages(errors, [`Sending file ${index + 1} of ${files.length}…`]);
    const body = new FormData(form);
    body.set("file", file);
    body.set("bulk", "1");
    body.delete("request_id");
    const result = await postForm(form.action, body);
    sentCount += result.isSuccess;
    errors.push(...result.errors.map((text) => (text.includes(file.name) ? text : `${file.name}: ${text}`)));
  }
  form.inert = false;
  fileInput.value = "";
  showMessages(errors, sentCount ? [`Sent ${sentCount} of ${files.length} files to be read.`] : []);
}

form.addEventListener("submit", (event) => {
  if (fileInput.files.length > 1 && form.elements.url.value) {
    event.preventDefault();
    return showMessages(["An original URL belongs to one file. Upload that file by itself."], []);
  }
  if (fileInput.files.length < 2 && !(fileInput.files[0]?.size > maxFileBytes)) return;
  event.preventDefault();
  uploadSequentially([...fileInput.files]);
});

// The whole page accepts a drop. Otherwise the browser opens a file dropped outside the drop zone.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    document.body.classList.toggle("dragging", type === "dragover");
    if (type !== "drop" || form.inert) return;
    fileInput.files = event.dataTransfer.files;
    form.requestSubmit();
  });
}

// A closed <select> fires "change" on every arrow key, so only pointer input submits the filters.
let isPointerInput = false;
document.addEventListener("pointerdown", () => (isPointerInput = true));
document.addEventListener("keydown", () => (isPointerInput = false));
document.addEventListener("change", ({ target }) => {
  if (isPointerInput && target.matches(".filters :is(select, [type=checkbox])")) target.form.requestSubmit();
});

addEventListener("beforeunload", (event) => form.inert && event.preventDefault());
enableLiveUpdates();
