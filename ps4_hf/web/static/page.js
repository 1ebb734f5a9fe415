// What the page asks of the server, and when. The address names the recording, so Reload and Back keep its results.

import { $, all, ask, attempt, clearErrors, clock, showError } from "./common.js";
import { onChosen, onDropped, onRecorded } from "./files.js";
import { clearMarks, markedPerson, setClip } from "./marking.js";
import { drawNames, drawResults, forgetResults } from "./results.js";

const POLL_MILLISECONDS = 300;

let base = null; // the path of the recording that is shown
let visit = new AbortController(); // ends with it, so that no late answer is drawn under another recording

const askAbout = (method, path, query, options) => ask(method, base + path, query, { signal: visit.signal, ...options });

function leave() {
  visit.abort();
  visit = new AbortController();
  base = null;
  $("main").hidden = true;
  $("#count").value = "";
  showProgress(null);
  clearMarks();
  forgetResults();
}

function show() {
  leave();
  if (!/^#\w+$/.test(location.hash)) return;
  base = `meetings/${location.hash.slice(1)}`;
  attempt("upload", follow);
}

function upload(file) {
  attempt("upload", async () => {
    if (base && !$("#progress").hidden) await askAbout("DELETE", "/job");
    leave();
    showProgress({ kind: "upload", stage: `Copying ${file.name}` });
    try {
      location.hash = await ask("PUT", "meetings", { name: file.name }, { body: file, signal: visit.signal });
    } catch (error) {
      if (error.name !== "AbortError") showProgress(null);
      throw error;
    }
  });
}

/** Show the server's work on this recording until it ends, and then its results or its error. */
async function follow() {
  const { signal } = visit;
  let job = await askAbout("GET", "/job");
  let { seconds } = await refresh();
  try {
    while (job.running) {
      showProgress(job, seconds);
      await new Promise((resolve) => setTimeout(resolve, POLL_MILLISECONDS));
      signal.throwIfAborted();
      const { stage } = job;
      job = await askAbout("GET", "/job");
      if (!job.running || (!seconds && job.stage !== stage)) ({ seconds } = await refresh());
    }
  } finally {
    if (!signal.aborted) showProgress(null);
  }
  if (job.error) showError(job.kind, job.error);
  return job;
}

async function refresh() {
  const state = await askAbout("GET", "/state");
  drawResults(state, base, { rename, remove });
  $("main").hidden = false;
  return state;
}

function showProgress(job, seconds) {
  const box = $("#progress");
  box.hidden = !job;
  for (const button of all(".starts-work")) button.disabled = Boolean(job);
  if (!job) return;
  if (box.parentElement.id !== job.kind) $(`#${job.kind}`).append(box);
  const whole = seconds ? ` of ${clock(seconds)}` : "";
  $("#stage").textContent = job.seconds ? `${job.stage}: ${clock(job.seconds)}${whole}` : `${job.stage}…`;
  if (job.seconds && seconds) $("progress").value = job.seconds / seconds;
  else $("progress").removeAttribute("value");
}

function start(kind, query, options) {
  return attempt(kind, async () => {
    await askAbout("PUT", `/${kind}`, query, options);
    const before = all(".lane").length;
    await follow();
    if (kind === "person" && all(".lane").length > before) {
      clearMarks(); // the next person starts afresh
      $(".lane:last-child").scrollIntoView({ block: "center" });
    }
  });
}

function findAgain() {
  const isRenamed = all(".voice .name").some(({ value }) => !/^(Speaker|Person) \d+$/.test(value));
  const wouldLose = isRenamed || !$("#lines").hidden;
  if (wouldLose && !confirm("This replaces the people who were found, their names and the transcript.")) return;
  start("everyone", { count: $("#count").value });
}

function rename(speaker, input) {
  attempt("everyone", async () => {
    try {
      drawNames(await askAbout("PUT", `/speakers/${speaker.id}`, { name: input.value }));
    } finally {
      input.value = input.defaultValue; // the name that the server has
    }
  });
}

function remove(speaker) {
  attempt("everyone", async () => {
    await askAbout("DELETE", `/speakers/${speaker.id}`);
    await refresh();
  });
}

onChosen($("#choose"), $("#recording-file"), upload);
onRecorded($("#record"), upload);
onDropped((files, target) => {
  if (files.length > 1) showError("upload", "Drop one recording at a time. ps4 extract takes a whole folder.");
  else if (target.closest("#person")) setClip(files[0]);
  else upload(files[0]);
});
document.onsubmit = (event) => event.preventDefault();
$("#find").onsubmit = findAgain;
$("#count").oninput = clearErrors;
$("#mark").onsubmit = () => start("person", ...markedPerson());
$("#transcribe").onclick = () => start("transcript");
$("#cancel").onclick = () => (base ? attempt("upload", () => askAbout("DELETE", "/job")) : show());
window.onhashchange = show;

show();
for (const [id, text] of Object.entries(await ask("GET", "models"))) $(`#${id}`).textContent = text;
