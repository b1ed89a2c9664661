// What came of the lists that were shown, one placement at a time.

import { $, api, count, counted, drawChart, element, setOptions, span, tableRow } from "./page.js";

const MEASURES = { clicks: "Clicks", purchases: "Purchases", worth: "Worth" };
const VERDICT_CLASSES = { better: "good", worse: "bad" };

const signed = new Intl.NumberFormat("en", { style: "percent", signDisplay: "exceptZero" }).format;

export async function refreshResults() {
  const { placements, warnings, window_days } = await api("results");
  setOptions(
    $("placement"),
    placements.map(({ placement }) => [placement]),
  );
  const chosen = placements.find(({ placement }) => placement === $("placement").value);
  const notes = [...(chosen?.warnings ?? []), ...warnings];
  $("warnings").replaceChildren(...notes.map((note) => element("li", {}, note)));
  $("no-results").hidden = Boolean(chosen);
  for (const part of document.querySelectorAll(".with-results")) part.hidden = !chosen;
  if (!chosen) return;
  $("variants").replaceChildren(element("table", {}, ...chosen.variants.flatMap(rowsOf(chosen))));
  $("method").textContent =
    `Intervals compare users. A purchase counts for the list last shown within ${window_days} days.` +
    (chosen.baseline === null ? " There is one variant, so nothing to compare it with." : "");
  showDays(chosen.variants);
  const measure = $("measure").value;
  $("results-chart-title").textContent =
    `${MEASURES[measure]} a user, by day. The last day may not be over.`;
  await drawChart($("results-chart"), "results", { placement: chosen.placement, measure }, "");
}

const rowsOf =
  ({ baseline }) =>
  (variant) => {
    const isCompared = ![null, variant.variant].includes(baseline);
    const size = `${counted(variant.users, "user")}, ${counted(variant.shown, "list")}`;
    const name = span(
      "variant",
      element("b", {}, variant.variant),
      " ",
      element("small", {}, size),
    );
    const titles = [name, "Total", "Per user", isCompared ? `Lift over ${baseline} (95%)` : ""];
    const measures = Object.entries(MEASURES).map(([key, title]) => {
      const { total, per_user } = variant[key];
      return tableRow(
        title,
        count(total),
        per_user.toFixed(3),
        isCompared ? lift(variant[key]) : "",
      );
    });
    return [element("tr", {}, ...titles.map((title) => element("th", {}, title))), ...measures];
  };

function lift({ lift, interval, verdict }) {
  const range = interval && span("interval", `(${interval.map(signed).join(" to ")})`);
  const figures = interval ? [`${signed(lift)} `, range, " "] : [];
  return span("", ...figures, span(`pill ${VERDICT_CLASSES[verdict] ?? "quiet"}`, verdict));
}

function showDays(variants) {
  const days = variants.flatMap(({ variant, days }) => days.map((day) => ({ variant, ...day })));
  days.sort((a, b) => b.date.localeCompare(a.date));
  const rows = days.map(({ date, variant, users, shown, clicks, purchases, worth }) =>
    tableRow(date, variant, ...[users, shown, clicks, purchases, worth].map(count)),
  );
  $("days").replaceChildren(...rows);
}

// A failure shows at the next poll.
$("placement").onchange = $("measure").onchange = () => refreshResults().catch(() => {});
