// Whom to extract: a marked stretch or a clip. Giving one removes the other, since they may be two people.

import { $, all, clearErrors, clock } from "./common.js";
import { onChosen, onRecorded } from "./files.js";
import { position } from "./player.js";

let clip = null;

export function clearMarks() {
  setClip(null);
}

export function setClip(file) {
  $("#start").value = $("#end").value = "";
  choose(file);
}

export function markStretch(start, end) {
  $("#start").value = clock(start, true);
  $("#end").value = clock(end, true);
  choose(null);
}

/** The query and the body that ask the server for this person. */
export function markedPerson() {
  const mute = $("#mute").checked;
  if (clip) return [{ mute, clip: clip.name }, { body: clip }];
  return [{ mute, start: $("#start").value, end: $("#end").value }];
}

/** Shade the stretch in the recording's waveform. The server reads more ways of writing a time than this does. */
export function shadeStretch() {
  const seconds = (text) => (text ? text.split(":").reduce((sum, part) => 60 * sum + Number(part), 0) : NaN);
  const [start, end] = [$("#start").value, $("#end").value].map(seconds);
  $("#lanes .marked")?.setAttribute("d", start < end ? `M${start} -1H${end}V1H${start}z` : "");
}

function choose(file) {
  clip = file;
  $("#clip-name").textContent = file?.name ?? "";
  clearErrors();
  shadeStretch();
}

$("#start").oninput = $("#end").oninput = () => choose(null);
for (const button of all("[data-edge]")) {
  button.onclick = () => {
    $(`#${button.dataset.edge}`).value = clock(position(), true);
    choose(null);
  };
}
onChosen($("#choose-clip"), $("#clip-file"), setClip);
onRecorded($("#record-clip"), setClip);
