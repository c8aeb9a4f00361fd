// Show the input's picture at the moment of the content that is heard.

import { byId } from "./dom.js";
import { playing } from "./player.js";
import { on, state } from "./state.js";
import { moment } from "./timemap.js";

const DRIFT_S = 0.2;
const video = byId("picture");

on(["work"], () => {
  const address = state.work?.has_picture ? `video?of=${state.work.name}` : null;
  if (address === video.getAttribute("src")) return;
  video.hidden = true;
  if (address) video.src = address;
  else video.removeAttribute("src");
});

// A picture that this browser cannot decode stays hidden. It is still exported.
video.onloadedmetadata = () => (video.hidden = !video.videoWidth);

on(["time"], () => {
  if (video.hidden || !state.work) return video.pause();
  const time = moment(state.work, state.time, state.side, "before");
  if (!video.seeking && Math.abs(video.currentTime - time) > (playing() ? DRIFT_S : 0.01)) video.currentTime = time;
  if (!playing()) video.pause();
  else if (video.paused && !video.ended) video.play().catch(() => {});
});
video.onseeked = () => {
  const time = state.work ? moment(state.work, state.time, state.side, "before") : video.currentTime;
  if (!playing() && time < video.duration && Math.abs(video.currentTime - time) > DRIFT_S) video.currentTime = time;
};
