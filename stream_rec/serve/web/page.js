// What the dashboard's parts share. Users' text enters the page only as text nodes.

const TIMEOUT_MS = 8000; // longer than the server waits for `after`

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const tableRow = (...cells) => element("tr", {}, ...cells.map((c) => element("td", {}, c)));
export const button = (className, text, onclick, ariaLabel = null) =>
  element("button", { type: "button", className, onclick, ariaLabel }, text);

// Leaves an unchanged menu alone, since it may be open.
export function setOptions(menu, options) {
  const [before, values] = [menu.value, options.map(([value]) => value)];
  if (JSON.stringify(values) === JSON.stringify([...menu.options].map((o) => o.value))) return;
  menu.replaceChildren(...options.map(([value, text = value]) => new Option(text, value)));
  if (values.includes(before)) menu.value = before;
}

export const count = (number) => Math.round(number).toLocaleString("en");
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export function duration(seconds) {
  const units = [
    [86400, "d"],
    [3600, "h"],
    [60, "min"],
    [1, "s"],
  ];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${Number((seconds / size).toPrecision(2))} ${unit}`;
}

// `query` is an object or a list of [name, value]. With `body` the call is a POST.
export async function api(path, query = {}, body = undefined) {
  return JSON.parse(await call(path, query, body));
}

export async function drawChart(place, name, query, otherwise) {
  const svg = await call(`charts/${name}`, { ...query, width: place.clientWidth || 400 });
  const drawn = svg && new DOMParser().parseFromString(svg, "image/svg+xml").documentElement;
  place.replaceChildren(drawn || element("p", { className: "empty" }, otherwise));
}

async function call(path, query, body) {
  const key = sessionStorage.getItem("key");
  let response, text;
  try {
    response = await fetch(`${path}?${new URLSearchParams(query)}`, {
      method: body ? "POST" : "GET",
      headers: key ? { authorization: `Bearer ${asBytes(key)}` } : {},
      body: JSON.stringify(body),
      keepalive: path === "events", // one that is held goes out as the page closes
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    text = await response.text();
  } catch (error) {
    const hangs = error.name !== "TypeError";
    throw new Error(hangs ? "The server does not answer" : "The server cannot be reached");
  }
  if (response.status === 401) {
    $("unlock").hidden = false;
    throw new Error(key ? "That key is wrong" : "Locked");
  }
  if (response.ok) return text;
  const isOurs = response.headers.get("content-type")?.includes("json"); // and not a proxy's
  const reason = isOurs ? JSON.parse(text).error : `The server answers ${response.status}`;
  throw Object.assign(new Error(reason), { status: response.status });
}

// A header holds bytes, and no control character.
const asBytes = (text) =>
  String.fromCharCode(...new TextEncoder().encode(text.replace(/\p{Cc}/gu, "?")));
