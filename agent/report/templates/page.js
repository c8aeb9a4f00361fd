"use strict";
const items = [...document.querySelectorAll(".item")];
const buttons = [...document.querySelectorAll("nav button")];
const search = document.querySelector("nav input");
const bodies = new WeakMap();
const texts = new WeakMap();
let wanted = "";
let sought = null; // the item that a link led to

// Case, accents, and the shapes of quotes and dashes make no difference to a search.
function plain(text) {
  const bare = text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
  return bare.replace(/[‘’‚`]/g, "'").replace(/[“”„«»「」]/g, '"').replace(/\p{Pd}/gu, "-");
}

function matches(item, words) {
  if (!texts.has(item)) {
    texts.set(item, plain([item.id, ...[...item.querySelectorAll(".asked span, :scope > p")].map((each) => each.textContent)].join(" ")));
  }
  return words.every((word) => texts.get(item).includes(word));
}

function filter() {
  const words = plain(search.value).split(/\s+/).filter(Boolean);
  for (const item of items) {
    item.hidden = (wanted && !item.dataset.is.split(",").includes(wanted)) || (words.length > 0 && !matches(item, words));
    if (item.hidden && item.open) for (const audio of item.querySelectorAll("audio")) audio.pause();
  }
  for (const button of buttons) button.setAttribute("aria-pressed", button.value === wanted);
  document.querySelector("nav output").value = `${items.filter((item) => !item.hidden).length} shown`;
}

// An item's script calls this. Its markup was escaped when it was written.
function showDetails(markup) {
  bodies.get(document.currentScript).innerHTML = markup;
}

function toggled({ target: item }) {
  if (!item.matches(".item")) return;
  // A browser allows a page only so many players, so a closed item gives its own back.
  for (const audio of item.querySelectorAll("audio")) {
    audio.replaceChildren();
    audio.load();
  }
  item.querySelector(".body")?.remove();
  if (history.state) remember();
  if (!item.open) return;
  const body = Object.assign(document.createElement("div"), { className: "body" });
  const script = Object.assign(document.createElement("script"), { src: item.dataset.src });
  script.onload = () => {
    script.remove();
    // Until the details are there, the page is too short to bring one of its last rows to the top.
    if (item !== sought) return;
    item.scrollIntoView();
    sought = null;
  };
  script.onerror = () => (body.textContent = `${item.dataset.src} is missing. Keep this page in its run's folder.`);
  bodies.set(script, body);
  item.append(body);
  document.head.append(script);
}

function seek(event) {
  const picture = event.target.closest(".picture");
  if (!picture) return;
  const box = picture.getBoundingClientRect();
  const audio = picture.closest("figure").querySelector("audio");
  if (!audio) return;
  audio.currentTime = ((event.clientX - box.left) / box.width) * picture.dataset.seconds;
  audio.play();
}

// Each entry of the browser's history keeps its own filter, so that Back restores the box and the list together.
function remember() {
  filter();
  history.replaceState({ wanted, words: search.value, open: items.filter((item) => item.open).map((item) => item.id) }, "");
}

function arrive() {
  const item = document.querySelector(".item:target");
  const isNew = !history.state;
  if (!isNew) [wanted, search.value] = [history.state.wanted, history.state.words];
  for (const id of history.state?.open ?? []) document.getElementById(id).open = true;
  filter();
  if (isNew && item?.hidden) [wanted, search.value] = ["", ""];
  remember();
  if (!item || item.hidden) return;
  sought = item.open ? null : item;
  item.open = true;
  item.scrollIntoView();
}

function showMissing(player, address) {
  const textContent = `${address} is missing, or this browser cannot play it.`;
  player.replaceWith(Object.assign(document.createElement("span"), { className: "fault", textContent }));
}

// A player tries each of its sources in turn, so only the last one's error means that the file is not there.
function reportMissing({ target }) {
  if (target.matches?.("source:last-child") && target.parentElement) showMissing(target.parentElement, target.getAttribute("src"));
}

function pauseOthers({ target }) {
  for (const audio of document.querySelectorAll("audio")) if (audio !== target) audio.pause();
}

for (const button of buttons) {
  button.onclick = () => {
    wanted = button.value;
    remember();
  };
}
search.oninput = remember;
document.addEventListener("toggle", toggled, true);
document.addEventListener("play", pauseOthers, true);
document.addEventListener("click", seek);
document.addEventListener("error", reportMissing, true);
addEventListener("hashchange", arrive);
addEventListener("pageshow", arrive);
const bar = document.querySelector("nav");
new ResizeObserver(() => document.documentElement.style.setProperty("--bar-height", `${bar.offsetHeight}px`)).observe(bar);
if (items.length === 1) items[0].open = true;
