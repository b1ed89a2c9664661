// One user's list and history, with stars that rate an item.

import { $, api, count, element } from "./page.js";

const STARS = 5;
const SHOWN = 10;
let scale = null;
let latestLookup = 0;

export function startExplorer(settings, users) {
  const started = scale !== null;
  scale = settings.scale;
  if (started) return;
  const choose = (user) => {
    $("user").value = user;
    lookUp(user);
  };
  const chips = users.map((user) =>
    element("button", { type: "button", className: "chip", onclick: () => choose(user) }, user),
  );
  $("suggestions").replaceChildren(users.length ? "or try" : "", ...chips);
  $("lookup").onsubmit = (event) => {
    event.preventDefault();
    lookUp($("user").value);
  };
  choose(users[0] ?? $("user").value);
}

// `rated` is the event that has just been given; `before` holds the items of the list until then.
async function lookUp(user, rated = null, before = null) {
  const lookup = ++latestLookup;
  try {
    const query = [["id", user], ["n", SHOWN]];
    if (rated) query.push(["after", (await api("events", [], rated)).token]);
    const category = $("category").value ? [["category", $("category").value]] : [];
    const top = await api("users/-/top", [...query, ...category]);
    const described = await describe(top.items.flatMap(({ item, because }) => [item, ...because]));
    if (lookup !== latestLookup) return;
    showList(user, top, described, before);
    showProblem(top.fresh ? "" : "The rating is stored, but the list does not reflect it yet.");
    const history = await api("users/-/history", query);
    if (lookup === latestLookup) showHistory(history);
  } catch (error) {
    showProblem(error.message);
  }
}

async function describe(ids) {
  const query = [...new Set(ids)].map((id) => ["item", id]);
  const { items } = query.length ? await api("items", query) : { items: [] };
  return new Map(items.map((item) => [item.item, item]));
}

function showProblem(text) {
  Object.assign($("problem"), { textContent: text, hidden: !text });
}

function showList(user, { items, personal }, described, before) {
  const title = (id) => described.get(id).title ?? id;
  const listed = new Set(items.map(({ item }) => item));
  const rows = items.map(({ item, because }) => {
    const rate = (rating) => lookUp(user, { user, item, rating }, listed);
    const tags = described.get(item).categories.slice(0, 3);
    const [first, ...others] = because.map(title);
    const reason = first ? `because of ${first}${others.length ? ` +${others.length}` : ""}` : "";
    return element(
      "li",
      { className: before && !before.has(item) ? "new" : "" },
      element("span", { className: "title", title: item }, title(item)),
      element("span", { className: "tags" }, tags.join(", ")),
      element("span", { className: "reason", title: because.map(title).join("\n") }, reason),
      stars(title(item), rate),
    );
  });
  $("list-title").textContent = personal ? `Top ${items.length} for ${user}` : `Trending, as ${user} has no history`;
  fill($("list"), rows, "Nothing to recommend yet. Post some events to /events.");
}

function stars(title, rate) {
  const [low, high] = scale;
  const least = low === 0 ? high / STARS : low;
  const buttons = Array.from({ length: STARS }, (_, at) => {
    const rating = Number((least + ((high - least) * at) / (STARS - 1)).toPrecision(6));
    const ariaLabel = `Rate ${title} ${rating}`;
    return element("button", { title: rating, ariaLabel, onclick: () => rate(rating) }, "★");
  });
  return element("span", { className: "stars" }, ...buttons);
}

function showHistory({ items, total }) {
  const rows = items.map(({ item, title, rating, timestamp }) =>
    element(
      "li",
      {},
      element("span", { className: "title", title: item }, title ?? item),
      element("span", { className: "tags" }, new Date(1000 * timestamp).toISOString().slice(0, 10)),
      element("span", { className: "given" }, rating === null ? "viewed" : `${rating} ★`),
    ),
  );
  const extent = total > rows.length ? `, latest ${rows.length} of ${count(total)}` : "";
  $("history-title").textContent = `History${extent}`;
  fill($("history"), rows, "Nothing rated or viewed. Rate an item and watch the list change.");
}

function fill(list, rows, otherwise) {
  list.replaceChildren(...(rows.length ? rows : [element("p", { className: "empty" }, otherwise)]));
}
