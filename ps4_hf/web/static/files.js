// The ways in which audio comes in: chosen, dropped or recorded. Each hands a File to `take`.

import { attempt } from "./common.js";

export function onChosen(button, input, take) {
  button.onclick = () => input.click();
  input.onchange = () => {
    const [file] = input.files;
    input.value = ""; // so that the same file can be chosen again
    if (file) take(file);
  };
}

/** `take` also gets the element that the files were dropped on. */
export function onDropped(take) {
  const highlight = (on) => document.body.classList.toggle("dragging", on);
  document.ondragleave = () => highlight(false);
  document.ondragover = (event) => {
    event.preventDefault();
    highlight(true);
  };
  document.ondrop = (event) => {
    event.preventDefault();
    highlight(false);
    if (event.dataTransfer.files.length) take([...event.dataTransfer.files], event.target);
  };
}

export function onRecorded(button, take) {
  const label = button.textContent;
  let recorder = null;

  async function start() {
    // The browser's own clean-up is made for one near voice, and would remove the people further away.
    const audio = { echoCancellation: false, noiseSuppression: false };
    const stream = await navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
      throw new Error(`The microphone can't be used: ${error.message}`);
    });
    recorder = new MediaRecorder(stream);
    recorder.ondataavailable = (event) => {
      for (const track of stream.getTracks()) track.stop();
      recorder = null;
      button.textContent = label;
      take(new File([event.data], "microphone"));
    };
    recorder.start();
    button.textContent = "Stop recording";
  }

  button.onclick = () => (recorder ? recorder.stop() : attempt(button.closest("section").id, start));
}
