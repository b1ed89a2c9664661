// Trying the API by hand: a user's list and history, a search, and an item's similar items.

import {
  filters,
  isFiltered,
  loadCategories,
  noteAttributes,
  seenOptions,
  watchFilters,
} from "./filters.js";
import { hold } from "./outbox.js";
import { $, api, button, count, element, setOptions, span } from "./page.js";
import { fill, itemRow, once, titleOf } from "./rows.js";

const SHOWN = 10;
const FOUND = 6;

const actions = { scale: null, send, similar };
let user = null;
let clockError = 0; // seconds that the server is ahead of this browser
let listed = new Set();
let finder = null; // fills the side panel, again after each change
let latestLoad = 0;
let needsLoad = false;

// Called at every poll. It loads again what failed, or was empty, once the server is well.
export function syncExplorer({ settings, users, time }, isHealthy) {
  clockError = time - Date.now() / 1000;
  actions.scale = settings.scale;
  setOptions(
    $("kind"),
    [...new Set(["like", ...Object.keys(settings.kinds)])].map((kind) => [kind]),
  );
  if (user === null) {
    const chips = users.map((id) => button("chip", id, () => choose(id)));
    $("suggestions").replaceChildren(users.length ? "or try" : "", ...chips);
    choose($("user").value === $("user").defaultValue && users.length ? users[0] : $("user").value);
  } else if (needsLoad && isHealthy) {
    load();
  }
}

function choose(id) {
  user = $("user").value = id;
  load();
}

function send({ item }, fields, what) {
  const event = { user, item, timestamp: Date.now() / 1000 + clockError, ...fields };
  hold(event, `${what}, by ${user}`, (token) => load(token));
}

// With `after`, the token of an event just sent, items that are new to the list are marked.
async function load(after = null) {
  const [mine, fresh] = [++latestLoad, after ? { after } : {}];
  needsLoad = false;
  try {
    const options = { n: SHOWN, ...filters(), ...seenOptions(), ...fresh };
    const top = await api("users/-/top", { id: user }, options);
    const [rows, history, found] = await Promise.all([
      rowsOf(top.items),
      api("users/-/history", { id: user, n: SHOWN }),
      finder?.(),
      loadCategories(),
    ]);
    const emptiness = rows.length ? "" : await whyEmpty(history);
    if (mine !== latestLoad) return;
    showList(top, rows, history, emptiness, Boolean(after));
    showHistory(history);
    showFound(found);
    showProblem(top.fresh ? "" : "The event is stored, but the list does not reflect it yet.");
    if (!top.fresh) setTimeout(() => mine === latestLoad && load(after), 1000);
  } catch (error) {
    if (mine !== latestLoad) return;
    showProblem(error.message);
    needsLoad = ![413, 422].includes(error.status);
  }
}

async function rowsOf(entries) {
  const ids = new Set(entries.flatMap(({ item, because = [] }) => [item, ...because]));
  const { items } = ids.size
    ? await api(
        "items",
        [...ids].map((id) => ["item", id]),
      )
    : { items: [] };
  const described = new Map(items.map((item) => [item.item, item]));
  noteAttributes(items);
  return entries.map(({ item, because = [] }) => {
    const [first, ...others] = because.map((id) => titleOf(described.get(id)));
    const reason = first ? `because of ${first}${others.length ? ` +${others.length}` : ""}` : "";
    return itemRow(described.get(item), reason, actions);
  });
}

async function whyEmpty(history) {
  const forAnyone = async (options) =>
    (await api("top", {}, { n: 1, ...options })).items.length > 0;
  if (!(await forAnyone({}))) {
    needsLoad = true;
    return "There is no item to list yet. Post some events or items to /events.";
  }
  if (!(await forAnyone(filters()))) return "No item passes these filters.";
  const passing = isFiltered() ? " that passes these filters" : "";
  if (seenOptions().only_seen || !history.total) return `${user} has seen no item${passing}.`;
  return `${user} has seen every item${passing}.`;
}

function showProblem(text) {
  Object.assign($("problem"), { textContent: text, hidden: !text });
}

function showList({ items, personal, variant }, rows, history, emptiness, marksNew) {
  items.forEach(({ item }, at) => rows[at].classList.toggle("new", marksNew && !listed.has(item)));
  listed = new Set(items.map(({ item }) => item));
  let title = `Top ${items.length} for ${user}`;
  if (!personal)
    title = history.total ? `Trending, for ${user}` : `Trending, as ${user} has no history`;
  if (variant === "control") title = `Trending, as ${user} is in the control group`;
  $("list-title").textContent = items.length ? title : `The list of ${user}`;
  fill($("list"), rows, emptiness);
}

function showHistory({ items, total }) {
  const rows = items.map((entry) => {
    const [title, day] = [
      titleOf(entry),
      new Date(1000 * entry.timestamp).toISOString().slice(0, 10),
    ];
    const given = [
      entry.kind !== "rating" && entry.kind,
      entry.rating !== null && `${entry.rating} ★`,
    ];
    const unrate = () => send(entry, { type: "unrate" }, `taking back the rating of ${title}`);
    const controls = span("controls", span("given", given.filter(Boolean).join(", ")));
    if (entry.rating !== null)
      controls.append(button("plain", "×", once(unrate), `Take back the rating of ${title}`));
    return element("li", {}, span("about", span("title", title), span("tags", day)), controls);
  });
  const extent = total > rows.length ? `, latest ${rows.length} of ${count(total)}` : "";
  $("history-title").textContent = `History${extent}`;
  fill($("history"), rows, `${user} has no events. Rate an item, and watch the list change.`);
}

function showFound(found) {
  $("found-title").hidden = $("found").hidden = !found;
  if (!found) return;
  $("found-title").textContent = found.title;
  fill($("found"), found.rows, found.otherwise);
}

async function similar(item) {
  finder = async () => {
    const { items } = await api("items/-/similar", { id: item.item }, { n: FOUND, ...filters() });
    const otherwise = `No similar item ${isFiltered() ? "passes these filters" : "is known yet"}.`;
    return { title: `Similar to ${titleOf(item)}`, rows: await rowsOf(items), otherwise };
  };
  await load();
  $("found-title").focus();
}

$("find").onsubmit = (event) => {
  event.preventDefault();
  const text = $("text").value.trim();
  const search = async () => {
    const { items } = await api("search", { text, n: FOUND });
    const rows = items.map((item) => itemRow(item, "", actions));
    return { title: `Items for “${text}”`, rows, otherwise: "No title has these words." };
  };
  finder = text ? search : null;
  load();
};

$("lookup").onsubmit = (event) => {
  event.preventDefault();
  choose($("user").value);
};

$("kind").onchange = () => load();
watchFilters(load);
