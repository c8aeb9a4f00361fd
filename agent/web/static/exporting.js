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
const result = byId("exported");
let isWaiting = false;
let newest = null; // the number of the last export's first file

function row({ title, kind, suffixes }) {
  const button = (suffix) => element("button", { ariaLabel: `${title} as ${suffix}`, onclick: () => start(kind, suffix) }, suffix);
  return element("div", { className: "group" }, element("b", {}, title), ...suffixes.map(button));
}

function start(kind, suffix) {
  wait(true);
  act({ do: "export", kind, suffix });
}

function wait(value) {
  isWaiting = value;
  for (const button of byId("formats").querySelectorAll("button")) button.disabled = isWaiting;
  byId("exporting").hidden = !isWaiting;
  if (!isWaiting) return;
  result.replaceChildren();
  const { job } = state;
  const isBehind = job && job.title !== "Exporting";
  const done = [job?.share_done && percent(job.share_done), job && clock(job.seconds, 0)].filter(Boolean).join(" · ");
  byId("exporting").firstElementChild.textContent = isBehind ? `Waiting for: ${job.title}` : `Writing it… ${done}`;
}

byId("show-export").onclick = () => {
  const { has_picture: hasPicture, status, notes } = state.work;
  byId("formats").replaceChildren(...FORMATS.filter(({ title }) => title !== "Video" || hasPicture).map(row));
  result.replaceChildren(...notes.map((note) => element("p", { className: status === "verified" ? "quiet" : "fault" }, withClocks(note))));
  wait(isWaiting);
  byId("export").showModal();
};

on(["view"], () => {
  const { downloads, export_notes: notes, error } = state.view;
  const isNew = downloads.length > 0 && downloads[0].number !== newest;
  newest = downloads[0]?.number;
  if (!isWaiting || !(isNew || error)) return;
  wait(false);
  const links = (isNew ? downloads : []).map(({ number, name }) => element("a", { href: `download/${number}`, download: name }, name));
  const faults = [error, ...notes].filter(Boolean).map((note) => element("p", { className: "fault" }, note));
  result.replaceChildren(...links.map((link) => element("p", {}, "Exported ", link)), ...faults);
  for (const link of links) link.click();
});
byId("exporting").lastElementChild.onclick = () => post("cancel");
on(["job"], () => isWaiting && wait(true));
on(["error"], () => {
  if (!isWaiting || !state.error) return;
  wait(false);
  result.replaceChildren(element("p", { className: "fault" }, state.error));
});
