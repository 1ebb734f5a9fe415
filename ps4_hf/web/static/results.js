// Draws a recording's results: a lane for it and for each person, and the transcript. Names are only ever set as text.

import { $, all, clock, fromTemplate } from "./common.js";
import { markStretch, shadeStretch } from "./marking.js";
import * as player from "./player.js";

const DRAG_PIXELS = 4; // a shorter movement is a click
let lanes = [];

/** `actions` has `rename(speaker, name)` and `remove(speaker)`. */
export function drawResults(state, base, actions) {
  const { seconds, outline, speakers, transcript } = state;
  const loudest = Math.max(...outline, 1e-6);
  const recording = { name: "Recording", url: `${base}/sound`, outline };
  const people = speakers.map((speaker) => ({ ...speaker, url: `${base}/speakers/${speaker.id}` }));
  lanes = seconds ? [recording, ...people] : [];
  lanes.forEach((lane, index) => {
    lane.seconds = seconds;
    lane.hue = 120 + 137.5 * index; // the golden angle keeps any number of colours apart
    lane.element = drawLane(lane, loudest);
    if (lane.id) addPerson(lane, actions);
    else addMarking(lane);
  });
  $("#lanes").replaceChildren(...lanes.map((lane) => lane.element));
  $("#axis").replaceChildren(...[0, 1, 2, 3, 4].map((quarter) => tick((quarter * seconds) / 4)));
  drawTranscript(transcript);
  $("#title").textContent = state.name;
  $("#note").textContent = state.note;
  for (const link of all("[data-result]")) link.href = `${base}/results/${link.dataset.result}`;
  for (const part of all(".once-read")) part.hidden = !seconds;
  for (const part of all(".with-speakers")) part.hidden = !speakers.length;
  for (const part of all(".with-transcript")) part.hidden = !transcript;
  $("#transcribe").hidden = Boolean(transcript);
  drawNames(state);
  shadeStretch();
}

export function forgetResults() {
  lanes = [];
  player.setLanes(lanes);
}

/** All that a new name changes. The lanes stay, so that the next name can be typed meanwhile. */
export function drawNames({ speakers }) {
  for (const lane of lanes) {
    const speaker = speakers.find(({ id }) => id === lane.id);
    if (!speaker) continue;
    lane.name = speaker.name;
    $(".name", lane.element).defaultValue = speaker.name;
    $(".note", lane.element).textContent = speaker.notes.map((note) => `Note: ${note}.`).join(" ");
    for (const label of all(`#lines [data-speaker="${lane.id}"]`)) label.textContent = speaker.name;
  }
  player.setLanes(lanes);
}

function drawLane(lane, loudest) {
  const element = fromTemplate("#lane");
  const step = lane.seconds / lane.outline.length;
  const heights = lane.outline.map((peak) => Math.min(1, Math.sqrt(peak / loudest))); // the root shows quiet people
  const wave = heights.map((height, index) => box(index * step, (index + 1) * step, height));
  $("svg", element).setAttribute("viewBox", `0 -1 ${lane.seconds} 2`);
  $(".wave", element).setAttribute("d", wave.join(""));
  $(".play", element).onclick = () => player.toggle(lane);
  return element;
}

function addPerson(lane, actions) {
  const { element } = lane;
  colour(element, lane);
  for (const kind of ["speech", "muted"]) {
    $(`.${kind}`, element).setAttribute("d", lane[kind].map(([start, end]) => box(start, end, 1)).join(""));
  }
  const facts = [`talks for ${total(lane.speech)}`];
  if (lane.origin) facts.unshift(`from ${lane.origin}`);
  if (lane.muted.length) facts.push(`${total(lane.muted)} of others silenced (grey)`);
  $(".facts", element).textContent = facts.join(" · ");
  $("a", element).href = lane.url;
  $(".name", element).onchange = ({ target }) => actions.rename(lane, target);
  $(".remove", element).hidden = !lane.origin;
  $(".remove", element).onclick = () => actions.remove(lane);
  $(".strip", element).onclick = (event) => player.play(lane, timeAt(lane, event));
}

/** In the recording's own lane, a click moves the playhead and a drag marks a stretch. */
function addMarking(lane) {
  const strip = $(".strip", lane.element);
  Object.assign($(".name", lane.element), { value: lane.name, disabled: true, title: "" });
  $(".actions", lane.element).remove();
  strip.onpointerdown = (down) => {
    const from = timeAt(lane, down);
    strip.setPointerCapture(down.pointerId);
    player.load(lane, from);
    strip.onpointermove = (move) => {
      const to = timeAt(lane, move);
      if (Math.abs(move.clientX - down.clientX) >= DRAG_PIXELS) markStretch(Math.min(from, to), Math.max(from, to));
    };
  };
  strip.onlostpointercapture = () => (strip.onpointermove = null);
}

function drawTranscript(transcript) {
  $("#lines").replaceChildren(transcript?.length === 0 ? "No words were heard." : "");
  for (const { start, speaker, text } of transcript ?? []) {
    const line = fromTemplate("#line");
    colour(line, lanes.find(({ id }) => id === speaker));
    $("button", line).textContent = clock(start);
    $("button", line).onclick = () => player.play(lanes[0], start);
    $("b", line).dataset.speaker = speaker;
    $("span", line).textContent = text;
    $("#lines").append(line);
  }
  $("#lines").hidden = !transcript;
}

function colour(element, lane) {
  element.classList.add("voice");
  element.style.setProperty("--hue", lane.hue);
}

function timeAt(lane, event) {
  const { left, width } = $(".strip", lane.element).getBoundingClientRect();
  return Math.min(1, Math.max(0, (event.clientX - left) / width)) * lane.seconds;
}

function total(spans) {
  const seconds = spans.reduce((sum, [start, end]) => sum + end - start, 0);
  return seconds < 60 ? `${seconds.toFixed(1)} s` : clock(seconds);
}

const box = (start, end, height) => `M${start} ${-height}H${end}V${height}H${start}z`;
const tick = (seconds) => Object.assign(document.createElement("span"), { textContent: clock(seconds) });
