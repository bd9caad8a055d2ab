// Sends forms to the API, and keeps the parts of a page that have `data-live` up to date.
//
// On a form:
//   data-api       the method and path of its request
//   data-body      a fixed JSON body, in place of one made of its fields
//   data-changes   sends only the fields that were edited, and null for one that was emptied
//   data-if-match  the header of that name
//   data-confirm   a question to ask first
//   data-preview   the method and path that get the same body as the user types
//   data-into      the element that takes an answer which is markup
//   data-then      the page to go to afterwards, or else
//   data-done      the status to show, for good with `data-stays`. Both may name the answer's fields as {field}
// On a field:
//   data-in        `path` (as {name}), `query`, `bearer`, `body`, or the body's `settings`, in place of a member of it
//   data-list      a list, with commas

const REFRESH_MS = 3000;
const TYPING_MS = 150;
const STATUS_MS = 6000;

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

/** @param {ParentNode} parent @returns {Field[]} */
function fieldsOf(parent) {
  const fields = parent.querySelectorAll("input[name], select[name], textarea[name]");
  return [.../** @type {NodeListOf<Field>} */ (fields)];
}

/** @param {Field} field */
function isEdited(field) {
  if (field instanceof HTMLSelectElement) return !field.selectedOptions[0]?.defaultSelected;
  if (field instanceof HTMLInputElement && field.type === "checkbox") return field.checked !== field.defaultChecked;
  return field.value !== field.defaultValue;
}

/** @param {Field} field @returns {string | number | boolean | string[] | null} */
function valueOf(field) {
  if (field instanceof HTMLInputElement && field.type === "checkbox") return field.checked || null;
  const text = field.value.trim();
  if (text === "") return null;
  if ("list" in field.dataset) return text.split(/[\s,]+/).filter(Boolean);
  return field.type === "number" ? Number(text) : text;
}

/** @param {HTMLFormElement} form @param {string} target */
async function send(form, target) {
  const [method, path] = target.split(" ");
  const inPath = fieldsOf(form).filter((field) => field.dataset.in === "path");
  const segments = Object.fromEntries(inPath.map((field) => [field.name, encodeURIComponent(field.value.trim())]));
  const url = new URL(fill(path, segments), location.href);
  const headers = new Headers({ "x-tickhost-console": "1" });
  if (form.dataset.ifMatch) headers.set("if-match", form.dataset.ifMatch);
  /** @type {Record<string, unknown>} */
  const members = {};
  /** @type {BodyInit | undefined} */
  let body = form.dataset.body;
  for (const field of fieldsOf(form)) {
    const value = valueOf(field);
    const place = field.dataset.in;
    const sendsOnlyEdits = "changes" in form.dataset && !place;
    const isLeftOut = sendsOnlyEdits ? !isEdited(field) : value === null;
    if (field instanceof HTMLInputElement && field.files) body = field.files[0];
    else if (place === "body") body = field.value;
    else if (place === "bearer") headers.set("authorization", `Bearer ${value}`);
    else if (isLeftOut || place === "path") continue;
    else if (place === "settings") members.settings = Object.assign({ [field.name]: value }, members.settings);
    else if (place === "query") url.searchParams.set(field.name, String(value));
    else members[field.name] = value;
  }
  const response = await fetch(url, { method, headers, body: body ?? JSON.stringify(members) });
  const type = response.headers.get("content-type") ?? "";
  const answer = type.includes("json") ? await response.json() : await response.text();
  if (!response.ok) throw new Error(answer.detail ?? `the host answered ${response.status}`);
  return answer;
}

/** @param {string} template @param {Record<string, unknown>} answer */
function fill(template, answer) {
  return template.replace(/\{([\w-]+)\}/g, (_, name) => String(answer[name]));
}

/** @param {unknown} error */
function reason(error) {
  return error instanceof Error ? error.message : String(error);
}

const statusLine = /** @type {HTMLElement} */ (document.getElementById("status"));
let statusTimer = 0;

/** @param {string} text */
function say(text, stays = false) {
  statusLine.textContent = text;
  clearTimeout(statusTimer);
  if (!stays) statusTimer = setTimeout(() => statusLine.replaceChildren(), STATUS_MS);
}

/** Whether replacing a part of the page would take something from the user. @param {Element} part */
function isInUse(part) {
  const selection = getSelection();
  const isSelected = selection?.type === "Range" && part.contains(selection.anchorNode);
  const isTyping = fieldsOf(part).some((field) => field === document.activeElement || isEdited(field));
  const isActive = part.querySelector("output:not(:empty), [aria-busy], details[open]") !== null;
  return isSelected || isTyping || isActive;
}

/** A key that identifies an element, wherever it stands on the page. @param {Element} element */
function identity(element) {
  const part = element.closest("[id]")?.id;
  const request = element.closest("form")?.dataset.api;
  return JSON.stringify([element.tagName, element.getAttribute("href"), element.getAttribute("name"), part, request]);
}

/**
 * Puts in the new part, and keeps the focus and what has been typed into other forms than the one that was sent.
 * @param {Element} old @param {Element} fresh @param {HTMLFormElement} [sent]
 */
function replace(old, fresh, sent) {
  if (!sent && old.isEqualNode(fresh)) return;
  const controls = [...fresh.querySelectorAll("a, button, summary, [name]")];
  const freshByIdentity = new Map(controls.map((control) => [identity(control), control]));
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const focus = focused && freshByIdentity.get(identity(focused));
  for (const field of fieldsOf(old)) {
    if (field.form !== sent && isEdited(field)) freshByIdentity.get(identity(field))?.replaceWith(field);
  }
  old.replaceWith(fresh);
  if (focus instanceof HTMLElement) focus.focus({ preventScroll: true });
}

let refreshes = 0;

/** Reloads the live parts, or after a form was sent the whole content. @param {HTMLFormElement} [sent] */
async function refresh(sent) {
  const number = ++refreshes;
  const response = await fetch(location.href);
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(`the host answered ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const isSuperseded = number !== refreshes;
  if (isSuperseded) return;
  for (const part of document.querySelectorAll(sent ? "main" : "[data-live]")) {
    const fresh = page.getElementById(part.id);
    if (fresh && (sent || !isInUse(part))) replace(part, document.adoptNode(fresh), sent);
  }
}

let submitting = 0;

/** @param {HTMLFormElement} form @param {string} target */
async function submit(form, target) {
  const { confirm: question, done, into, then } = form.dataset;
  if (form.ariaBusy || (question && !confirm(question))) return;
  const output = form.querySelector("output");
  output?.replaceChildren();
  if (done === undefined) show(into, "");
  form.ariaBusy = "true";
  submitting++;
  try {
    const answer = await send(form, target);
    if (then !== undefined) return then ? location.assign(fill(then, answer)) : location.reload();
    if (done === undefined) return show(into, answer);
    // The status is shown first, so that a secret is not lost if the page cannot be read again.
    say(fill(done, answer), "stays" in form.dataset);
    await refresh(form);
  } catch (error) {
    output?.replaceChildren(reason(error));
    // A live part is not refreshed while it shows an error, so the error is cleared after a while.
    if (form.closest("[data-live]")) setTimeout(() => output?.replaceChildren(), STATUS_MS);
  } finally {
    form.ariaBusy = null;
    submitting--;
  }
}

/**
 * Puts markup from the host into an element. The host has escaped the text that it holds.
 * @param {string | undefined} selector @param {string} markup
 */
function show(selector, markup) {
  const element = selector && document.querySelector(selector);
  if (element) element.innerHTML = markup;
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (!(form instanceof HTMLFormElement) || !form.dataset.api) return;
  event.preventDefault();
  void submit(form, form.dataset.api);
});

/** @param {unknown} error */
function errorMarkup(error) {
  const paragraph = document.createElement("p");
  paragraph.className = "bad";
  paragraph.textContent = reason(error);
  return paragraph.outerHTML;
}

let previewTimer = 0;

document.addEventListener("input", (event) => {
  const form = event.target instanceof Element ? event.target.closest("form") : null;
  const { preview, into } = form?.dataset ?? {};
  if (!form || !preview || !into) return;
  clearTimeout(previewTimer);
  const ownTimer = setTimeout(async () => {
    const markup = await send(form, preview).catch(errorMarkup);
    if (ownTimer === previewTimer) show(into, markup);
  }, TYPING_MS);
  previewTimer = ownTimer;
});

async function keepLive() {
  const began = performance.now();
  if (!document.hidden && submitting === 0 && document.querySelector("[data-live]")) {
    await refresh().catch((error) => say(`This page is out of date: ${reason(error)}`));
  }
  // A page that is slow to make is asked for less often.
  const elapsed = performance.now() - began;
  setTimeout(keepLive, Math.max(REFRESH_MS, 20 * elapsed));
}
setTimeout(keepLive, REFRESH_MS);

// The link that `tickhost demo` prints has its token after the `#`, which no server or log sees.
const token = new URLSearchParams(location.hash.slice(1)).get("token");
if (token) {
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("sign-in");
  if (form instanceof HTMLFormElement) {
    fieldsOf(form)[0].value = token;
    form.requestSubmit();
  }
}
