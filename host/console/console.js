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
//   data-done      what to say, for good with `data-stays`. Both may name the answer's fields as {field}
// On a field:
//   data-in        `query`, `bearer` or `body`, in place of a member of the JSON body
//   data-list      a list, with commas

const REFRESH_MS = 3000;
const TYPING_MS = 150;
const SAYING_MS = 6000;

/** @typedef {HTMLInputElement | HTMLSelectElement | HTMLTextAreaElement} Field */

/** @param {ParentNode} parent @returns {Field[]} */
function fieldsOf(parent) {
  return [.../** @type {NodeListOf<Field>} */ (parent.querySelectorAll("input[name], select[name], textarea[name]"))];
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
  const url = new URL(path, location.href);
  const headers = new Headers({ "x-tickhost-console": "1" });
  if (form.dataset.ifMatch) headers.set("if-match", form.dataset.ifMatch);
  /** @type {Record<string, unknown>} */
  const members = {};
  /** @type {BodyInit | undefined} */
  let body = form.dataset.body;
  for (const field of fieldsOf(form)) {
    const value = valueOf(field);
    if (field instanceof HTMLInputElement && field.files) body = field.files[0];
    else if (field.dataset.in === "body") body = field.value;
    else if (field.dataset.in === "bearer") headers.set("authorization", `Bearer ${value}`);
    else if ("changes" in form.dataset && !field.dataset.in ? !isEdited(field) : value === null) continue;
    else if (field.dataset.in === "query") url.searchParams.set(field.name, String(value));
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
let saying = 0;

/** @param {string} text */
function say(text, stays = false) {
  statusLine.textContent = text;
  clearTimeout(saying);
  if (!stays) saying = setTimeout(() => statusLine.replaceChildren(), SAYING_MS);
}

/** Whether replacing it would take something from the user. @param {Element} part */
function isInUse(part) {
  const selection = getSelection();
  const isSelected = selection?.type === "Range" && part.contains(selection.anchorNode);
  const isTyping = fieldsOf(part).some((field) => field === document.activeElement || isEdited(field));
  return isSelected || isTyping || part.querySelector("output:not(:empty), [aria-busy], details[open]") !== null;
}

/** What an element is, wherever it stands on the page. @param {Element} element */
function identity(element) {
  const [part, request] = [element.closest("[id]")?.id, element.closest("form")?.dataset.api];
  return JSON.stringify([element.tagName, element.getAttribute("href"), element.getAttribute("name"), part, request]);
}

/**
 * Puts in the new part, and keeps the focus and what has been typed into other forms than the one that was sent.
 * @param {Element} old @param {Element} fresh @param {HTMLFormElement} [sent]
 */
function replace(old, fresh, sent) {
  if (!sent && old.isEqualNode(fresh)) return;
  const twins = new Map([...fresh.querySelectorAll("a, button, summary, [name]")].map((one) => [identity(one), one]));
  const focused = old.contains(document.activeElement) ? document.activeElement : null;
  const focus = focused && twins.get(identity(focused));
  for (const field of fieldsOf(old)) {
    if (field.form !== sent && isEdited(field)) twins.get(identity(field))?.replaceWith(field);
  }
  old.replaceWith(fresh);
  if (focus instanceof HTMLElement) focus.focus({ preventScroll: true });
}

let refreshes = 0;

/** The live parts, or after a form was sent the whole content. @param {HTMLFormElement} [sent] */
async function refresh(sent) {
  const number = ++refreshes;
  const response = await fetch(location.href);
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(`the host answered ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (number !== refreshes) return;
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
    // Said first, so that a secret is not lost if the page cannot be read again.
    say(fill(done, answer), "stays" in form.dataset);
    await refresh(form);
  } catch (error) {
    output?.replaceChildren(reason(error));
    // Until it is gone, the part stands still.
    if (form.closest("[data-live]")) setTimeout(() => output?.replaceChildren(), SAYING_MS);
  } finally {
    form.ariaBusy = null;
    submitting--;
  }
}

/** The host has escaped what it holds. @param {string | undefined} selector @param {string} markup */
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

let typing = 0;

document.addEventListener("input", (event) => {
  const form = event.target instanceof Element ? event.target.closest("form") : null;
  const { preview, into } = form?.dataset ?? {};
  if (!form || !preview || !into) return;
  clearTimeout(typing);
  const own = setTimeout(async () => {
    const markup = await send(form, preview).catch((error) => {
      return Object.assign(document.createElement("p"), { className: "bad", textContent: reason(error) }).outerHTML;
    });
    if (own === typing) show(into, markup);
  }, TYPING_MS);
  typing = own;
});

async function keepLive() {
  const began = performance.now();
  if (!document.hidden && submitting === 0 && document.querySelector("[data-live]")) {
    await refresh().catch((error) => say(`This page is out of date: ${reason(error)}`));
  }
  // A page that is slow to make is asked for less often.
  setTimeout(keepLive, Math.max(REFRESH_MS, 20 * (performance.now() - began)));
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
