// Small things that every part of the page uses.

export const $ = (selector, within = document) => within.querySelector(selector);
export const all = (selector) => [...document.querySelectorAll(selector)];
export const fromTemplate = (selector) => $(selector).content.firstElementChild.cloneNode(true);

/** A time as a player shows it: 0:05, 12:03 or 1:02:03, or with tenths 0:05.3. */
export function clock(seconds, tenths = false) {
  const text = new Date(Math.round(seconds * 10) * 100).toISOString().slice(11, tenths ? 21 : 19);
  return text.replace(/^(00:0?|0)/, "");
}

/** The server's answer. Its refusal is thrown. */
export async function ask(method, path, query = {}, options = {}) {
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, { method, ...options }).catch((error) => {
    if (error.name === "AbortError") throw error;
    const file = options.body ? `, or ${options.body.name} is not a file that can be read` : "";
    throw new Error(`ps4 serve has stopped${file}.`);
  });
  if (response.status === 400) throw new Error((await response.json()).error);
  if (!response.ok) throw new Error("This failed unexpectedly. The terminal that runs ps4 serve has the details.");
  return response.json();
}

export function clearErrors() {
  for (const line of all(".error")) line.textContent = "";
}

export function showError(section, message) {
  const line = $(`#${section} .error`);
  line.textContent = message;
  line.scrollIntoView({ block: "nearest" });
}

/** Do what a visitor asked for. Earlier errors go, and a new one appears in the section that it is about. */
export async function attempt(section, action) {
  clearErrors();
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") showError(section, error.message);
  }
}
