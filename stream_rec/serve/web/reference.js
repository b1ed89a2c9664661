// A button on each example that copies it. Over plain HTTP it can only select it.

for (const example of document.querySelectorAll("pre > code.example")) {
  const button = Object.assign(document.createElement("button"), { className: "plain" });
  button.textContent = navigator.clipboard ? "Copy" : "Select";
  button.onclick = () => {
    getSelection().selectAllChildren(example);
    navigator.clipboard?.writeText(example.textContent);
  };
  example.before(button);
}
