// What the dashboard's parts share. Users' text enters the page only as text nodes.

export const $ = (id) => document.getElementById(id);

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export const count = (number) => Math.round(number).toLocaleString("en");

export function duration(seconds) {
  const units = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [0.001, "ms"];
  return `${Number((seconds / size).toPrecision(2))} ${unit}`;
}

// `query` is a list of [name, value]. With `body` the call is a POST.
export async function api(path, query = [], body = undefined) {
  const key = sessionStorage.getItem("key");
  const response = await fetch(`${path}?${new URLSearchParams(query)}`, {
    method: body ? "POST" : "GET",
    headers: key ? { authorization: `Bearer ${key}` } : {},
    body: JSON.stringify(body),
  });
  $("unlock").hidden = response.status !== 401;
  const answer = await response.json();
  if (response.status === 401) throw new Error(key ? "That key is wrong" : "Locked");
  if (!response.ok) throw new Error(answer.error);
  return answer;
}
