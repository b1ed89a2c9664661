// An item as a row of a list, with the controls that send events about it.

import { $, button, element, span } from "./page.js";

const MOST_STARS = 10;
const USUAL_STARS = 5;

// `actions` has the scale, and the functions similar(item) and send(item, fields, what).
export function itemRow(item, reason, actions) {
  const title = titleOf(item);
  const facts = Object.entries(item.attributes)
    .slice(0, 2)
    .map((pair) => pair.join(" "));
  const notes = [item.hidden && "hidden", item.categories.slice(0, 3).join(", "), ...facts];
  const kind = $("kind").value;
  const send = () => actions.send(item, { kind }, `${kind} of ${title}`);
  const about = span(
    "about",
    button("title", title, () => actions.similar(item), `${title}: show similar items`),
    span("tags", notes.filter(Boolean).join(" · ")),
    span("reason", reason),
  );
  const controls = [
    stars(item, actions),
    button("plain", kind, once(send), `Send ${kind} of ${title}`),
  ];
  return element("li", {}, about, span("controls", ...controls));
}

export const titleOf = ({ item, title }) => title ?? item;

// By the second click of a double click, another item may be under the pointer.
export const once = (action) => (click) => click.detail > 1 || action();

// Every whole rating of a short scale; otherwise five, which are whole if the scale allows.
function ratingsOf([low, high]) {
  const isWhole = Number.isInteger(high) && high - low >= 2;
  const least = low === 0 ? 1 : Math.ceil(low);
  if (isWhole && high - least < MOST_STARS) {
    return Array.from({ length: high - least + 1 }, (_, at) => least + at);
  }
  const first = low === 0 && isWhole ? high / USUAL_STARS : low;
  const even = Array.from(
    { length: USUAL_STARS },
    (_, at) => first + ((high - first) * at) / (USUAL_STARS - 1),
  );
  return even.map((rating) => (isWhole ? Math.ceil(rating) : Number(rating.toPrecision(6))));
}

// One stop for the Tab key; the arrow keys move between the stars.
function stars(item, { scale, send }) {
  const buttons = ratingsOf(scale).map((rating, at) => {
    const rate = () => send(item, { rating }, `a rating of ${rating} for ${titleOf(item)}`);
    const star = button("", "★", once(rate), `Rate ${titleOf(item)} ${rating}`);
    return Object.assign(star, { title: rating, tabIndex: at ? -1 : 0 });
  });
  const onkeydown = ({ key, target }) =>
    ({ ArrowLeft: target.previousSibling, ArrowRight: target.nextSibling })[key]?.focus();
  return element("span", { className: "stars", onkeydown }, ...buttons);
}

// If the keyboard was in the list, it goes on from the same place.
export function fill(list, rows, otherwise) {
  const at = [...list.children].findIndex((row) => row.contains(document.activeElement));
  list.replaceChildren(
    ...(rows.length ? rows : [element("li", { className: "empty" }, otherwise)]),
  );
  if (at >= 0) (rows[at] ?? rows[0])?.querySelector("button")?.focus();
}
