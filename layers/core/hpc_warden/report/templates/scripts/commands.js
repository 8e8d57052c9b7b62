// The Copy button beside each command.

async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  try {
    await navigator.clipboard.writeText(code.textContent);
    button.textContent = "Copied";
  } catch {
    // Only a secure origin has `clipboard`. At worst the command stays selected, for the keyboard to copy.
    button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
  }
  button.addEventListener("blur", () => (button.textContent = "Copy"), { once: true });
}

addEventListener("click", (event) => {
  if (event.target.matches(".command button")) copy(event.target);
});
