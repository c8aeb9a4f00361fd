// A page on the disk cannot join files. So a step that is stored in stretches gets controls of its own, behind which
// one player waits at the start of the next stretch while another plays.
const TICK_S = 0.1;
let joined = null; // the controls that are playing, with their two players and their timer

function release(audio) {
  audio?.removeAttribute("src");
  audio?.load();
}

function stopJoined() {
  if (!joined) return;
  clearTimeout(joined.timer);
  [joined.now, joined.next].forEach(release);
  joined.box.firstChild.textContent = "Play";
  joined = null;
}

function showTime(box, seconds) {
  box.querySelector("input").value = seconds;
  box.lastChild.value = `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
}

function playJoined(box) {
  stopJoined();
  pauseOthers({});
  const from = box.querySelector("input").valueAsNumber;
  const left = JSON.parse(box.dataset.stretches).filter(([, , , end]) => end > from);
  const cued = ([address, inFile, start]) => Object.assign(new Audio(address), { currentTime: inFile + Math.max(0, from - start) });
  const finish = () => {
    stopJoined();
    showTime(box, 0);
  };

  function begin() {
    if (!left.length) return finish();
    const stretch = left.shift();
    release(joined.now);
    [joined.now, joined.next] = [joined.next ?? cued(stretch), left[0] && cued(left[0])];
    joined.now.play().catch(() => {}); // Stopping rejects it too. A real failure is seen in its `error`.
    follow(stretch);
  }

  function follow(stretch) {
    const [address, inFile, start, end] = stretch;
    const time = start + joined.now.currentTime - inFile;
    if (joined.now.error) showMissing(box, address);
    if (!box.isConnected || box.closest("[hidden]")) return stopJoined();
    if (time >= end - 0.005 || joined.now.ended) return begin();
    showTime(box, time);
    joined.timer = setTimeout(follow, 1000 * Math.min(TICK_S, end - time), stretch);
  }

  joined = { box };
  box.firstChild.textContent = "Pause";
  begin();
}

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".joined button")) return;
  if (joined?.box === target.parentElement) stopJoined();
  else playJoined(target.parentElement);
});
document.addEventListener("input", ({ target }) => {
  if (!target.matches(".joined input")) return;
  showTime(target.parentElement, target.valueAsNumber);
  if (joined?.box === target.parentElement) playJoined(joined.box);
});
document.addEventListener("play", stopJoined, true);
