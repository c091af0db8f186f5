"use strict";

const field = (id) => document.getElementById(id);
const likes = new Map(); // from an id to its label
let asking = new AbortController();

// Strings become text nodes, so nothing from a catalogue is read as HTML.
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

function button(label, action) {
  return Object.assign(element("button", label), { type: "button", onclick: action });
}

function say(text, failed = false) {
  field("status").textContent = text;
  field("status").classList.toggle("error", failed);
}

function request() {
  const body = {};
  for (const name of ["text", "user", "k", "diversity"]) {
    const input = field(name);
    if (input.value.trim()) body[name] = input.type === "number" ? input.valueAsNumber : input.value.trim();
  }
  if (likes.size) body.liked = [...likes.keys()];
  for (const name of ["weights", "where"]) {
    try {
      if (field(name).value.trim()) body[name] = JSON.parse(field(name).value);
    } catch (error) {
      throw new Error(`${field(name).labels[0].textContent} is not JSON: ${error.message}`);
    }
  }
  return body;
}

// An id may be a number that is too large for JavaScript's.
const keepDigits = (key, value, context) => (key === "id" && typeof value === "number" ? context?.source ?? `${value}` : value);

function row(result, parts) {
  const fields = Object.entries(result.fields ?? {}).filter(([, value]) => value !== null && value !== "" && `${value}` !== result.id);
  const named = fields.find(([name]) => /^(title|name)$/i.test(name)) ?? fields.find(([, value]) => typeof value === "string");
  const title = `${named?.[1] ?? result.id}`;
  const rest = fields.filter((each) => each !== named).map(([name, value]) => `${name}: ${`${value}`.slice(0, 200)}`);
  const figures = [result.score, ...parts.map((name) => result.parts[name])];
  return element(
    "tr",
    element("td", element("strong", title), element("small", [`id: ${result.id}`, ...rest].join(" · "))),
    ...figures.map((figure) => element("td", figure?.toFixed(3) ?? "")),
    element("td", button("Like", () => (likes.set(result.id, title), ask()))),
  );
}

function show({ results, configuration, fallback, times_ms: times }) {
  const parts = Object.keys(results[0]?.parts ?? {}).filter((name) => results.some((result) => result.parts[name]));
  const head = element("tr", ...["item", "score", ...parts, ""].map((name) => element("th", name)));
  field("results").replaceChildren(element("thead", head), element("tbody", ...results.map((result) => row(result, parts))));
  const by = configuration ? `, by ${configuration}${fallback ? ", which fell back to the baseline" : ""}` : "";
  say(`${results.length} ${results.length === 1 ? "result" : "results"} in ${times.total.toFixed(1)} ms${by}`);
}

async function ask() {
  asking.abort();
  const { signal } = (asking = new AbortController());
  field("likes").replaceChildren(...[...likes].map(([id, label]) => button(`${label} ×`, () => (likes.delete(id), ask()))));
  try {
    const body = request();
    if (!body.text && !body.liked && !body.user) {
      field("results").replaceChildren();
      return say("Give some text, a liked item or a user.");
    }
    say("Asking…");
    const token = field("token").value.trim();
    const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
    const response = await fetch("recommend", { method: "POST", headers, body: JSON.stringify(body), signal });
    const answer = JSON.parse(await response.text(), keepDigits);
    if (!response.ok) throw new Error(answer.error);
    show(answer);
  } catch (error) {
    if (signal.aborted) return;
    field("results").replaceChildren();
    say(error.message, true);
  }
}

field("query").addEventListener("submit", (event) => {
  event.preventDefault();
  const id = field("liked").value.trim();
  if (id) likes.set(id, id);
  field("liked").value = "";
  ask();
});
