// Find the same moment of the content before and after the edits.

import { clamp } from "./dom.js";

const orders = new WeakMap();

// Return the index of the last entry whose key is at most `value`, or -1. The entries are sorted by that key.
export function lastUpTo(entries, value, key) {
  let [low, high] = [0, entries.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(entries[middle]) <= value) low = middle + 1;
    else high = middle;
  }
  return low - 1;
}

function piecesBy(work, side) {
  if (!orders.has(work)) {
    const firsts = work.pieces.filter((piece) => !piece.copy);
    orders.set(work, {
      before: (firsts.length ? firsts : work.pieces).toSorted((a, b) => a.before[0] - b.before[0]),
      after: work.pieces.toSorted((a, b) => a.after[0] - b.after[0]),
    });
  }
  return orders.get(work)[side];
}

function through(piece, time, from, to) {
  const [start, end] = piece[from];
  const share = clamp((time - start) / (end - start), 0, 1);
  return piece[to][0] + (piece.backwards ? 1 - share : share) * (piece[to][1] - piece[to][0]);
}

// A moment that the other side lacks, such as one that was cut, leads to the place where it would be.
export function moment(work, time, from, to) {
  if (from === to) return time;
  const pieces = piecesBy(work, from);
  const piece = pieces[Math.max(0, lastUpTo(pieces, time, (each) => each[from][0]))];
  return piece ? through(piece, time, from, to) : Math.min(time, work[to].seconds);
}

// Return the stretches that a step's place takes on a side. One that is not there is a single moment.
export function placeOn(work, place, side) {
  const other = side === "before" ? "after" : "before";
  if (place[side].length || !place[other].length) return place[side];
  const time = moment(work, place[other][0][0], other, side);
  return [[time, time]];
}

// Return the time of the same content on another side, or in a new version of the work.
export const carriedTime = ({ work, side }, time, newWork, newSide) => moment(newWork, moment(work, time, side, "before"), "before", newSide);

// Return the playhead and the shown stretch there. The view keeps to the playhead if it shows that, and else to its middle.
export function carried(now, newWork, newSide) {
  const { work, side, shown } = now;
  const time = carriedTime(now, now.time, newWork, newSide);
  const total = newWork[newSide].seconds;
  const width = shown[1] - shown[0];
  if (width >= Math.min(total, work[side].seconds) - 1e-6) return { time, shown: [0, total] };
  const held = shown[0] <= now.time && now.time <= shown[1] ? now.time : shown[0] + width / 2;
  const start = clamp(shown[0] + carriedTime(now, held, newWork, newSide) - held, 0, total - width);
  return { time, shown: [start, start + width] };
}
