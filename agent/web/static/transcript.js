// Show the words with what became of them. A click plays from a word, and a drag selects words.

import { byId, clamp, clock, element, percent } from "./dom.js";
import { play, playing, seek, showSide } from "./player.js";
import { act } from "./server.js";
import { on, state, update } from "./state.js";
import { lastUpTo, moment } from "./timemap.js";
import { colourOf } from "./waveform.js";
import { revealAll } from "./zoom.js";

const PARAGRAPH_WORDS = 60;
const UNSPACED = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}，。？！、]$/u;
const box = byId("transcript");
let words = []; // each as the server described it, with its element
let timed = { before: [], after: [] }; // those that have a place on each side, in its order
let turns = new Map(); // the elements by what they show, so that an edit leaves the others, and the scrolling, alone
let chosen = [];
let spoken = null;
let [anchor, cursor] = [0, 0]; // the two ends of a selection, as indexes of words

const middle = ([start, end]) => (start + end) / 2;

// Return the words that are said in a span of a side.
export function wordsIn([start, end], side = "before") {
  const key = (word) => middle(word[side]);
  return timed[side].slice(lastUpTo(timed[side], start, key) + 1, lastUpTo(timed[side], end, key) + 1);
}

export const wordToCorrect = () => (chosen.length === 1 && chosen[0].id ? chosen[0] : null);

function build() {
  const wasAt = [anchor, cursor].map((index) => String(words[index]?.id));
  for (const word of [...chosen, spoken]) word?.shown.classList.remove("chosen", "spoken");
  [words, chosen, spoken] = [state.scene?.words ?? [], [], null];
  [anchor, cursor] = wasAt.map((id) => Math.max(0, words.findIndex((word) => word.id && String(word.id) === id)));
  for (const side of ["before", "after"]) timed[side] = words.filter((word) => word[side]).sort((a, b) => a[side][0] - b[side][0]);
  const paragraphs = [];
  for (const [index, word] of words.entries()) {
    const last = paragraphs.at(-1);
    word.index = index;
    if (!last || (word.is !== "new" && word.speaker !== last[0].speaker) || (word.begins && last.length > PARAGRAPH_WORDS)) paragraphs.push([word]);
    else last.push(word);
  }
  const earlier = turns;
  turns = new Map(paragraphs.map((own) => turn(own, earlier)));
  const shown = [...turns.values()];
  for (const old of [...box.children]) if (!shown.includes(old)) old.remove();
  shown.forEach((each, number) => box.children[number] === each || box.insertBefore(each, box.children[number] ?? null));
  if (!words.length) box.append(element("p", { className: "empty" }, state.scene?.is_complete ? "No words were heard." : "The words appear here as they are heard."));
}

function turn(own, earlier) {
  const key = JSON.stringify([own[0].id ?? own[0].after, own.map((word) => word.text)]);
  const spaced = (word) => [element("span", {}, word.text), UNSPACED.test(word.text) ? "" : " "];
  const made = earlier.get(key) ?? element("div", { className: "turn" }, element("h3"), element("p", { dir: "auto" }, ...own.flatMap(spaced)));
  made.firstChild.replaceChildren(...heading(own[0]));
  own.forEach((word, number) => {
    word.shown = made.lastChild.children[number];
    word.shown.className = word.is;
    word.shown.dataset.word = word.index;
  });
  return [key, made];
}

function heading(first) {
  const speaker = state.scene.speakers.find((each) => each.number === first.speaker);
  const dot = element("i");
  dot.style.background = speaker ? colourOf(speaker) : "gray";
  const rename = () => {
    const name = prompt("Who is this? The name goes into the subtitles.", speaker.name);
    if (name !== null && name !== speaker.name) act({ do: "name", speaker: speaker.number, name });
  };
  const name = speaker ? element("button", { className: "plain", title: "Name this speaker", onclick: rename }, speaker.name) : "Speech";
  return [dot, name, ` · ${clock(Math.floor(startOf(first)), 0)}`];
}

// Return when a word begins on the side that is shown, or where it would be.
function startOf(word) {
  const own = word[state.side] ? state.side : word.before ? "before" : "after";
  return moment(state.work, word[own][0], own, state.side);
}

function showListening() {
  const { listening, scene } = state;
  const [bar, text, button] = byId("listening").children;
  byId("listening").hidden = !listening && (!scene || scene.is_complete);
  bar.hidden = !listening;
  const isCounted = listening?.share_done > 0 && listening.share_done < 1;
  if (isCounted) bar.value = listening.share_done;
  else bar.removeAttribute("value");
  text.title = text.textContent = listening ? `${listening.doing}… ${isCounted ? percent(listening.share_done) : listening.notice}` : "Listening takes minutes. You can edit meanwhile.";
  button.textContent = listening ? "Stop" : "Listen now";
  button.onclick = () => act({ do: listening ? "stop_listening" : "listen" });
}

function markSelection() {
  for (const word of chosen) word.shown.classList.remove("chosen");
  chosen = state.selection ? wordsIn(state.selection, state.side) : [];
  for (const word of chosen) word.shown.classList.add("chosen");
}

function markSpoken() {
  if (!state.work) return;
  const [time, own] = [state.time + 0.005, timed[state.side]];
  const word = own[lastUpTo(own, time, (each) => each[state.side][0])];
  const now = word && time < word[state.side][1] && (playing() || state.time > 0) ? word : null;
  if (now === spoken) return;
  spoken?.shown.classList.remove("spoken");
  now?.shown.classList.add("spoken");
  spoken = now;
  if (!now || box.matches(":hover")) return;
  const top = now.shown.getBoundingClientRect().top - box.getBoundingClientRect().top;
  if (top < 0 || top > box.clientHeight - 30) box.scrollTop += top - box.clientHeight / 3;
}

// Return the stretch of a side that holds the words, and whether it holds no others.
function stretchOf(wanted, side) {
  const spans = wanted.map((word) => word[side]).filter(Boolean).sort((a, b) => a[0] - b[0]);
  const span = spans.length ? [spans[0][0], spans.at(-1)[1]] : null;
  return { side, span, isAlone: Boolean(span) && wordsIn(span, side).length <= spans.length };
}

// Words that were cut, or moved apart, make one stretch only in the input. New ones are only in the output.
function selectWords() {
  const wanted = words.slice(Math.min(anchor, cursor), Math.max(anchor, cursor) + 1);
  const stretches = [state.side, "before", "after"].map((side) => stretchOf(wanted, side));
  const { side, span } = stretches.find((each) => each.isAlone) ?? stretches.find((each) => each.span);
  showSide(side);
  update({ selection: span, picked: null });
  revealAll(span);
}

// Case, accents, spaces and punctuation make no difference to a search.
const plain = (text) => text.normalize("NFKD").replace(/[^\p{L}\p{N}]/gu, "").toLowerCase();

// Select the next words that say the phrase, and return whether there are any.
export function selectPhrase(phrase) {
  const [wanted, starts] = [plain(phrase), []];
  let all = "";
  for (const word of words) {
    starts.push(all.length);
    all += plain(word.text);
  }
  const next = all.indexOf(wanted, state.selection ? (starts[cursor + 1] ?? 0) : 0);
  const at = next < 0 ? all.indexOf(wanted) : next;
  if (!wanted || at < 0) return false;
  [anchor, cursor] = [at, at + wanted.length - 1].map((place) => lastUpTo(starts, place, (start) => start));
  selectWords();
  words[anchor].shown.scrollIntoView({ block: "nearest" });
  return true;
}

const seekWord = () => seek(startOf(words[cursor]));

// The browser's own selection does the dragging, and is then turned into one of whole words.
function takeSelection() {
  const selection = getSelection();
  if (selection.isCollapsed || !box.contains(selection.anchorNode)) return false;
  const inside = words.filter((word) => word.text && selection.containsNode(word.shown.firstChild, true));
  if (!inside.length) return false;
  [anchor, cursor] = [inside[0], inside.at(-1)].map((word) => word.index);
  selection.removeAllRanges();
  selectWords();
  return true;
}

function clickWord(event) {
  const index = event.target.dataset?.word;
  if (!event.shiftKey && takeSelection()) return;
  if (index === undefined || event.button) return;
  cursor = Number(index);
  if (event.shiftKey) {
    getSelection().removeAllRanges();
    return selectWords();
  }
  anchor = cursor;
  update({ selection: null });
  seekWord();
  play();
}

box.onmousedown = () => addEventListener("mouseup", clickWord, { once: true });

box.onkeydown = (event) => {
  if (event.target !== box) return;
  const move = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -10, ArrowDown: 10, Enter: 0 }[event.key];
  if (move === undefined || !words.length || event.altKey) return;
  event.preventDefault();
  if (!state.selection && spoken) anchor = cursor = spoken.index;
  // The first press with Shift selects the word at the cursor.
  if (state.selection || !event.shiftKey) cursor = clamp(cursor + move, 0, words.length - 1);
  if (event.shiftKey) return selectWords();
  anchor = cursor;
  update({ selection: null });
  seekWord();
  if (event.key === "Enter") play();
};

on(["scene", "side"], build);
on(["scene", "listening"], showListening);
on(["selection", "scene", "side"], markSelection);
on(["time"], markSpoken);
