// Open dropped or chosen files, or saved work.

import { byId, element } from "./dom.js";
import { act, post } from "./server.js";
import { on, state, update } from "./state.js";

// Send a file, and return the number by which an action can use it, or null if it was refused.
export async function upload(file) {
  const limit = state.view.max_upload_mb;
  if (file.size > limit * 1e6) {
    update({ error: `${file.name} is over the limit of ${limit} MB. Name it when you start the editor instead.` });
    return null;
  }
  const response = await post(`upload?name=${encodeURIComponent(file.name)}`, file);
  return response ? response.json() : null;
}

async function open(files) {
  const uploads = [];
  for (const file of files) {
    byId("opening").textContent = `Reading ${file.name}…`;
    uploads.push(await upload(file));
    byId("opening").textContent = "";
    if (uploads.at(-1) === null) return;
  }
  if (uploads.length) await act({ do: "open", uploads });
}

function savedItem({ name, title, last, saved }) {
  const remove = () => confirm(`Delete the edits of ${title}? Your own file stays.`) && act({ do: "delete", work: name });
  return element(
    "li",
    {},
    element("button", { className: "plain", onclick: () => act({ do: "reopen", work: name }) }, title),
    element("button", { className: "plain", ariaLabel: `Delete ${title}`, onclick: remove }, "Delete"),
    element("span", { className: "quiet latest", dir: "auto" }, last),
    element("span", { className: "quiet" }, new Date(saved * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" })),
  );
}

byId("choose").onclick = () => byId("file").click();
byId("file").onchange = ({ target }) => open([...target.files]).then(() => (target.value = ""));
byId("close").onclick = () => act({ do: "close" });

document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
};
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondrop = (event) => {
  document.body.classList.remove("dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  open([...event.dataTransfer.files]);
};

on(["view"], () => {
  byId("saved").hidden = !state.view.saved.length;
  byId("saved").querySelector("ul").replaceChildren(...state.view.saved.map(savedItem));
});
on(["job", "view"], () => (byId("opening").textContent = state.job ? `${state.job.title}…` : ""));
