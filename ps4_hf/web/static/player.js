// One player for the recording and every track, so that they share a playhead and never sound at once.

import { $, all } from "./common.js";

const LEAD = 0.3; // seconds heard on each side of a turn
const SHORTEST_SKIP = 1; // seconds

const audio = $("audio");
let current = null; // the lane that is loaded

export const position = () => audio.currentTime;

/** Follow a new list of lanes. If the loaded one is gone, the recording takes its place. */
export function setLanes(lanes) {
  const same = lanes.find((lane) => lane.url === current?.url);
  if (same) current = same;
  else load(lanes[0] ?? null, 0);
  show();
}

export function toggle(lane) {
  if (lane === current && !audio.paused) return audio.pause();
  const isOver = audio.ended || (skips(lane) && !nextTurn(lane, position()));
  play(lane, isOver ? 0 : position());
}

export function play(lane, seconds) {
  load(lane, seconds);
  audio.play().catch((error) => {
    if (error.name !== "AbortError") throw error; // another lane was chosen before this one began
  });
}

export function load(lane, seconds) {
  if (!lane) {
    audio.removeAttribute("src");
    audio.load();
  } else if (lane !== current) audio.src = lane.url;
  current = lane;
  audio.currentTime = seconds;
  show();
}

const skips = (lane) => $("#skip").checked && lane.speech?.length > 0;
const nextTurn = (lane, seconds) => lane.speech.find(([, end]) => end + LEAD > seconds);

function skipSilence() {
  if (audio.paused || !current || !skips(current)) return;
  const turn = nextTurn(current, position());
  if (!turn) audio.pause();
  else if (turn[0] - position() > SHORTEST_SKIP) audio.currentTime = turn[0] - LEAD;
}

function show() {
  $("#playing").textContent = current?.name ?? "";
  $("#skip").parentElement.hidden = !current?.speech;
  $("#lanes").style.setProperty("--playhead", `${current ? (100 * position()) / current.seconds : 0}%`);
  for (const button of all("#lanes .play")) {
    button.textContent = current?.element.contains(button) && !audio.paused ? "Pause" : "Play";
  }
}

audio.onplay = audio.onpause = audio.ontimeupdate = () => {
  skipSilence();
  show();
};
