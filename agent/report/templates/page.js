"use strict";
const items = [...document.querySelectorAll(".item")];
const buttons = [...document.querySelectorAll("nav button")];
const search = document.querySelector("nav input");
const bodies = new WeakMap();
let wanted = "";

function filter() {
  const words = search.value.trim().toLowerCase();
  for (const item of items) {
    const text = () => `${item.id} ${item.querySelector(".asked").textContent}`.toLowerCase();
    item.hidden = (wanted && !item.dataset.is.split(",").includes(wanted)) || (words && !text().includes(words));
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
  if (!item.open) return;
  const body = Object.assign(document.createElement("div"), { className: "body" });
  const script = Object.assign(document.createElement("script"), { src: item.dataset.src });
  script.onload = () => script.remove();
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
  audio.currentTime = ((event.clientX - box.left) / box.width) * picture.dataset.seconds;
  audio.play();
}

function openLinked() {
  const item = document.querySelector(".item:target");
  if (item) item.open = true;
}

function pauseOthers({ target }) {
  for (const audio of document.querySelectorAll("audio")) if (audio !== target) audio.pause();
}

for (const button of buttons) {
  button.onclick = () => {
    wanted = button.value;
    filter();
  };
}
search.oninput = filter;
document.addEventListener("toggle", toggled, true);
document.addEventListener("play", pauseOthers, true);
document.addEventListener("click", seek);
addEventListener("hashchange", openLinked);
addEventListener("load", openLinked);
if (items.length === 1) items[0].open = true;
