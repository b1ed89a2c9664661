// The server's health and figures, polled from /status.

import { syncExplorer } from "./explorer.js";
import { $, api, count, counted, drawChart, duration, span, tableRow } from "./page.js";
import { refreshResults } from "./results.js";

const REFRESH_MS = 2000;
const SLOW_REFRESH_MS = 5000; // of results and charts
const LEAST_CHECKED = 100; // events behind a live recall

let slowRefreshAt = 0;

const percent = (share) => `${(100 * share).toFixed(1)}%`;

function show(figure, value, note, text) {
  [$(figure).textContent, $(note).textContent] = [value, text];
}

function showFigures(status, now) {
  const last = status.windows.findLast(({ time, seconds }) => time >= now - 2 * seconds);
  const rate = last ? last.events / last.seconds : 0;
  show(
    "rate",
    rate && rate < 10 ? rate.toFixed(1) : count(rate),
    "events",
    `${count(status.events)} learned`,
  );
  const refused = status.refused ? `; ${count(status.refused)} refused` : "";
  show("lag", status.lag === null ? "–" : count(status.lag), "refused", `events waiting${refused}`);
  const [p50, p99] = [status.event_to_list_p50, status.event_to_list_p99];
  if (p50 === null) show("delay", "–", "slow-delay", "not measured lately");
  else show("delay", duration(p50), "slow-delay", `median; p99 ${duration(p99)}`);
  if (status.blender === null) show("blender", "–", "blender-age", "a fixed formula ranks");
  else
    show(
      "blender",
      `v${status.blender}`,
      "blender-age",
      `serving for ${duration(status.blender_age)}`,
    );
}

function showRecall({ recall, trending_recall, recall_events: checked }) {
  const [value, note] =
    checked < LEAST_CHECKED
      ? ["Not yet", `${checked} of the ${LEAST_CHECKED} events it needs`]
      : [percent(recall), `of ${counted(checked, "event")}; trending ${percent(trending_recall)}`];
  show("recall", value, "trending", note);
}

// A version whose ranking lost was put to use for its ratings alone, and ranks as the one before.
function showBlenders(blenders) {
  const rows = blenders.toReversed().map(({ version, live, examples, score, previous_score }) => {
    const name = span("", `v${version} `, live ? span("pill good", "live") : "");
    if (score === null) return tableRow(name, "–", "–", "–");
    const ranking = score > previous_score ? score.toFixed(3) : span("empty", "ratings only");
    return tableRow(name, count(examples), ranking, previous_score.toFixed(3));
  });
  $("blenders").replaceChildren(...rows);
  $("no-blender").hidden = rows.length > 0;
}

async function troubleOf(status) {
  try {
    await api("healthz");
  } catch (error) {
    return error.status === 503 ? `Cannot store events: ${error.message}` : error.message;
  }
  if (status.lag === null) return "Cannot store events: Kafka does not answer";
  return status.learners ? "" : "No learner is running";
}

function showHealth(trouble, isStale) {
  const text = trouble || "Live";
  if ($("health").textContent !== text) $("health").textContent = text; // it is read aloud
  $("health").className = `pill ${trouble ? "bad" : "good"}`;
  document.body.classList.toggle("stale", isStale);
}

async function refresh() {
  try {
    const overview = await api("status");
    $("unlock").hidden = true;
    const trouble = await troubleOf(overview.status);
    showHealth(trouble, false);
    showFigures(overview.status, overview.time);
    showRecall(overview.status);
    showBlenders(overview.status.blenders);
    syncExplorer(overview, !trouble);
    if (Date.now() >= slowRefreshAt) {
      await refreshResults();
      await drawChart($("recall-chart"), "recall", {}, "Too few events have been checked lately.");
      await drawChart($("rate-chart"), "rate", {}, "No events lately.");
      slowRefreshAt = Date.now() + SLOW_REFRESH_MS;
    }
  } catch (error) {
    showHealth(error.message, true);
  }
}

$("unlock").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("key", $("key").value.trim());
  refresh();
};

for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resume) => setTimeout(resume, REFRESH_MS));
}
