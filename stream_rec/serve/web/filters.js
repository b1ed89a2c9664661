// The list's options, as the form sets them. Each category and condition is a chip.

import { $, api, button, count, setOptions } from "./page.js";

const categories = new Set();
const conditions = new Map(); // by attribute: a value, or { operator: value }
const attributes = new Map(); // a value of each that has been met, to tell its type
const SIGNS = { "": "is", not: "is not", lt: "<", le: "≤", gt: ">", ge: "≥" };

let onChange = () => {};

export const isFiltered = () => categories.size + conditions.size > 0;

export const filters = () => ({
  category: categories.size ? [...categories] : null,
  where: conditions.size ? Object.fromEntries(conditions) : null,
});

export function seenOptions() {
  const seen = $("seen").value;
  return seen === "only" ? { only_seen: true } : { exclude_seen: seen || null };
}

export function watchFilters(changed) {
  onChange = $("seen").onchange = () => changed();
}

export async function loadCategories() {
  const known = (await api("categories")).categories;
  const options = known.map(({ category, items }) => [category, `${category} (${count(items)})`]);
  setOptions($("category"), [["", known.length ? "add…" : "none known"], ...options]);
}

export function noteAttributes(items) {
  for (const pair of items.flatMap((item) => Object.entries(item.attributes)))
    attributes.set(...pair);
  setOptions(
    $("attributes"),
    [...attributes.keys()].map((name) => [name]),
  );
}

// "12" is a number and "true" a boolean, unless the attribute is known to hold text.
function typed(name, text, operator) {
  const isText = ["string", "object"].includes(typeof attributes.get(name));
  if (isText && ["", "not"].includes(operator)) return text;
  if (["true", "false"].includes(text)) return text === "true";
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

function update() {
  const chip = (text, from, key) => {
    const remove = () => {
      from.delete(key);
      $("category").focus();
      update();
    };
    return button("chip", `${text} ×`, remove, `Remove the filter ${text}`);
  };
  const worded = (name, condition) =>
    Object.entries(typeof condition === "object" ? condition : { "": condition })
      .map(([operator, value]) => `${name} ${SIGNS[operator]} ${value}`)
      .join(" and ");
  $("filters").replaceChildren(
    ...[...categories].map((name) => chip(name, categories, name)),
    ...[...conditions].map(([name, one]) => chip(worded(name, one), conditions, name)),
  );
  onChange();
}

$("category").onchange = () => {
  if ($("category").value) categories.add($("category").value);
  $("category").value = "";
  update();
};

$("filter").onsubmit = (event) => {
  event.preventDefault();
  const [name, operator] = [$("attribute").value.trim(), $("operator").value];
  const [value, before] = [typed(name, $("value").value.trim(), operator), conditions.get(name)];
  const others = typeof before === "object" ? before : {};
  conditions.set(name, operator ? { ...others, [operator]: value } : value);
  $("attribute").value = $("value").value = "";
  update();
};
