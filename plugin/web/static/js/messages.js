// Flash messages. An error stays until it is dismissed; a notice expires or is replaced.
const NOTICE_TIMEOUT_MS = 5000;
const container = document.getElementById("messages");

function initializeMessage(message) {
  if (!message.matches(".error")) {
    message.addEventListener("click", () => message.remove());
    setTimeout(() => message.remove(), NOTICE_TIMEOUT_MS);
    return;
  }
  const button = Object.assign(document.createElement("button"), { className: "dismiss subtle", ariaLabel: "Dismiss the error" });
  button.addEventListener("click", () => message.remove());
  message.prepend(button);
}

function appendMessage(text, category) {
  if ([...container.children].some((message) => message.textContent === text)) return;
  const message = Object.assign(document.createElement("p"), { className: `message ${category}`, textContent: text });
  container.append(message);
  initializeMessage(message);
}

export function showMessages(errors, notices = []) {
  for (const notice of container.querySelectorAll(".notice")) notice.remove();
  for (const text of errors) appendMessage(text, "error");
  for (const text of notices) appendMessage(text, "notice");
}

// Escape dismisses the messages only where it has no other function.
addEventListener("keydown", ({ key, target }) => {
  const hasOtherFunction = target.closest(".editor, .viewer") || document.querySelector(":popover-open, dialog[open]");
  if (key === "Escape" && !hasOtherFunction) container.replaceChildren();
}, { capture: true });

// Without live updates, messages are part of the page's layout, and removing one would shift it.
if (document.body.matches(".live")) [...container.children].forEach(initializeMessage);
