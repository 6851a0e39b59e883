"""An upload button for large files. ipywidgets' own sends a file as one message, and Jupyter hangs up above 10 MB."""

from typing import Any

import anywidget
import traitlets

MAX_MEGABYTES = 200

_FRONT_END = """
const CHUNK = 4e6;  // bytes

function render({ model, el }) {
  const input = Object.assign(document.createElement("input"), { type: "file" });
  const button = Object.assign(document.createElement("button"), { textContent: "Upload" });
  const note = document.createElement("span");
  button.className = "jupyter-widgets jupyter-button widget-button";
  button.onclick = () => input.click();
  input.onchange = async () => {
    const [file] = input.files;
    const limit = model.get("max_megabytes");
    input.value = "";  // so that the same file can be chosen again
    note.textContent = file.size > limit * 1e6 ? `${file.name} is larger than ${limit} MB.` : "";
    if (note.textContent) return;
    const content = await file.arrayBuffer();
    for (let start = 0; start === 0 || start < file.size; start += CHUNK) {
      const part = { name: file.name, first: start === 0, last: start + CHUNK >= file.size };
      model.send(part, undefined, [content.slice(start, start + CHUNK)]);
    }
  };
  el.append(button, note);
}

export default { render };
"""


class Upload(anywidget.AnyWidget):
    """`value` is the name and the bytes of the file that was last chosen, or None."""

    _esm = _FRONT_END
    max_megabytes = traitlets.Int(MAX_MEGABYTES).tag(sync=True)
    value = traitlets.Any(None)

    def __init__(self) -> None:
        super().__init__()
        self._chunks: list[bytes] = []
        self.on_msg(self._receive)

    def _receive(self, _widget: Any, part: dict[str, Any], buffers: list[bytes]) -> None:
        self._chunks = buffers if part["first"] else self._chunks + buffers
        if part["last"]:
            content, self._chunks = b"".join(self._chunks), []
            self.value = part["name"], content
