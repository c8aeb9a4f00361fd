// Have the server write an export, and download it.

import { byId, clock, element, percent, withClocks } from "./dom.js";
import { act, post } from "./server.js";
import { on, state } from "./state.js";

const FORMATS = [
  { title: "Audio", kind: "media", suffixes: [".wav", ".flac", ".mp3", ".m4a", ".opus"] },
  { title: "Video", kind: "media", suffixes: [".mp4", ".mov", ".mkv", ".webm"] },
  { title: "Subtitles", kind: "subtitles", suffixes: [".srt", ".vtt", ".txt"] },
  { title: "Cut list", kind: "cut list", suffixes: [".otio", ".edl", ".xml", ".fcpxml", ".txt"] },
  { title: "Plan", kind: "plan", suffixes: [".json"] },
];
const TITLE = "Exporting"; // of its job
const [dialog, result] = [byId("export"), byId("exported")];
let isAsked = false; // Only the page that asked for an export downloads it unprompted.
let newest = null; // the number of the last export's first file

function row({ title, kind, suffixes }) {
  const button = (suffix) => element("button", { ariaLabel: `${title} as ${suffix}`, onclick: () => start(kind, suffix) }, suffix);
  return element("div", { className: "group" }, element("b", {}, title), ...suffixes.map(button));
}

function start(kind, suffix) {
  isAsked = true;
  result.replaceChildren();
  showProgress(true);
  act({ do: "export", kind, suffix });
}

function showProgress(isUnderWay = [state.job?.title, ...state.waiting].includes(TITLE)) {
  for (const button of byId("formats").querySelectorAll("button")) button.disabled = isUnderWay;
  byId("exporting").hidden = !isUnderWay;
  const { job } = state;
  const done = [job?.share_done && percent(job.share_done), job && clock(job.seconds, 0)].filter(Boolean).join(" · ");
  byId("exporting").firstElementChild.textContent = job && job.title !== TITLE ? `Waiting for: ${job.title}` : `Writing it… ${done}`;
}

const fault = (text) => element("p", { className: "fault" }, withClocks(text));

function open() {
  byId("formats").replaceChildren(...FORMATS.filter(({ title }) => title !== "Video" || state.work.has_picture).map(row));
  showProgress();
  if (!dialog.open) dialog.showModal();
}

byId("show-export").onclick = () => {
  const { status, notes } = state.work;
  result.replaceChildren(...notes.map((note) => (status === "verified" ? element("p", { className: "quiet" }, withClocks(note)) : fault(note))));
  open();
};

on(["view"], () => {
  const { downloads, export_notes: notes } = state.view;
  const isNew = downloads.length > 0 && downloads[0].number !== newest && newest !== null;
  newest = downloads[0]?.number;
  if (!isNew) return;
  const links = downloads.map(({ number, name }) => element("a", { href: `download/${number}`, download: name }, name));
  result.append(...links.map((link) => element("p", {}, "Exported ", link)), ...notes.map(fault));
  if (notes.length || !isAsked) open();
  else showProgress();
  for (const link of isAsked ? links : []) link.click();
  isAsked = false;
});
byId("exporting").lastElementChild.onclick = () => post("cancel");
on(["job", "waiting"], () => showProgress());
// The error may be that of a job before the export, which then still comes.
on(["error"], () => {
  byId("export-error").textContent = state.error;
  if (state.error) showProgress();
});
