// Have the server write an export, and download it.

import { byId, element } from "./dom.js";
import { act } from "./server.js";
import { on, state } from "./state.js";

const FORMATS = [
  { title: "Audio", kind: "media", suffixes: [".wav", ".flac", ".mp3", ".m4a", ".opus"] },
  { title: "Video", kind: "media", suffixes: [".mp4", ".mov", ".mkv", ".webm"] },
  { title: "Subtitles", kind: "subtitles", suffixes: [".srt", ".vtt", ".txt"] },
  { title: "Cut list", kind: "cut list", suffixes: [".otio", ".edl", ".txt"] },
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
  if (isWaiting) return;
  isWaiting = true;
  result.replaceChildren(element("p", {}, "Writing it…"));
  act({ do: "export", kind, suffix }).then((isTaken) => (isWaiting &&= isTaken));
}

byId("show-export").onclick = () => {
  const { has_picture: hasPicture, status, notes } = state.work;
  byId("formats").replaceChildren(...FORMATS.filter(({ title }) => title !== "Video" || hasPicture).map(row));
  result.replaceChildren(...notes.map((note) => element("p", { className: status === "verified" ? "quiet" : "fault" }, note)));
  byId("export").showModal();
};

on(["view"], () => {
  const { downloads, export_notes: notes, error } = state.view;
  const isNew = downloads.length > 0 && downloads[0].number !== newest;
  newest = downloads[0]?.number;
  if (!isWaiting || !(isNew || error)) return;
  isWaiting = false;
  const links = (isNew ? downloads : []).map(({ number, name }) => element("a", { href: `download/${number}`, download: name }, name));
  const faults = [error, ...notes].filter(Boolean).map((note) => element("p", { className: "fault" }, note));
  result.replaceChildren(...links.map((link) => element("p", {}, "Exported ", link)), ...faults);
  for (const link of links) link.click();
});
