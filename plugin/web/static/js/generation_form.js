// Entry point of the form that generates an FAQ for several documents.
const toggleButton = document.getElementById("toggle-documents");

if (toggleButton) {
  toggleButton.hidden = false;
  toggleButton.addEventListener("click", () => {
    const checkboxes = [...document.querySelectorAll("[name=document]")];
    const shouldCheck = checkboxes.some(({ checked }) => !checked);
    for (const checkbox of checkboxes) checkbox.checked = shouldCheck;
  });
}
