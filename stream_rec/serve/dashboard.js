// The figures and charts, refreshed from /status.

import { draw } from "./chart.js";
import { startExplorer } from "./explorer.js";
import { $, api, count, duration, element } from "./page.js";

const REFRESH_MS = 2000;
const WINDOW = 5; // seconds, as the learner counts
const [SHORTEST, LONGEST] = [60, 3600]; // seconds that the charts span
const POINTS = 60; // on a line, at most
const SMOOTHING = 300; // a point of recall covers the latest so many checked events

const percent = (share) => `${(100 * share).toFixed(1)}%`;
const compact = new Intl.NumberFormat("en", { notation: "compact" }).format;
const show = (id, value, format, otherwise = "–") =>
  ($(id).textContent = value === null ? otherwise : format(value));

function showFigures(status, now) {
  const recent = status.windows.filter((window) => window.time >= now - 2 * WINDOW);
  const rate = recent.length ? recent.at(-1).events / WINDOW : 0;
  show("rate", rate, rate && rate < 10 ? (rate) => rate.toFixed(1) : count);
  show("events", status.events, (events) => `${count(events)} learned`);
  show("lag", status.lag, count);
  show("refused", status.refused, (n) => `events waiting${n ? `; ${count(n)} refused` : ""}`);
  show("delay", status.event_to_list_p50, duration);
  show("slow-delay", status.event_to_list_p99, (s) => `median; p99 ${duration(s)}`, "no events yet");
  show("recall", status.recall, percent);
  show("trending", status.trending_recall, (s) => `trending gets ${percent(s)}`, "no events yet");
  show("blender", status.blender, (version) => `v${version}`);
  show("blender-age", status.blender_age, (s) => `serving for ${duration(s)}`, "fixed formula");
}

// Sums of the windows in equal steps of time, with zeros where nothing happened.
function steps(windows, from, to) {
  const seconds = WINDOW * Math.ceil((to - from) / WINDOW / POINTS);
  const sums = [];
  for (let end = to; end - seconds >= from; end -= seconds) {
    const within = windows.filter(({ time }) => time >= end - seconds && time < end);
    const sum = (field) => within.reduce((total, window) => total + window[field], 0);
    const [asked, ours, baseline] = ["asked", "hits", "trending_hits"].map(sum);
    sums.unshift({ time: end, rate: sum("events") / seconds, asked, ours, baseline });
  }
  return sums;
}

function recallLine(sums, field) {
  return sums.flatMap((step, at) => {
    let [hits, asked] = [0, 0];
    for (let back = at; back >= 0 && asked < SMOOTHING; back--) {
      [hits, asked] = [hits + sums[back][field], asked + sums[back].asked];
    }
    return step.asked ? [[step.time, hits / asked]] : [];
  });
}

function showCharts(windows, now) {
  const to = Math.floor(now / WINDOW) * WINDOW;
  const from = Math.max(Math.min(windows[0]?.time ?? to, to - SHORTEST), to - LONGEST);
  const sums = steps(windows, from, to);
  const recalls = { baseline: recallLine(sums, "baseline"), ours: recallLine(sums, "ours") };
  const format = (share) => `${Math.round(100 * share)}%`;
  draw($("recall-chart"), recalls, { from, to, least: 0.1, format, empty: "No liked events yet" });
  const rates = { ours: sums.map(({ time, rate }) => [time, rate]) };
  draw($("rate-chart"), rates, { from, to, least: 2, format: compact });
}

function showBlenders(blenders) {
  const rows = blenders.toReversed().map(({ version, live, examples, score, previous_score }) => {
    const name = [`v${version} `, live ? element("span", { className: "pill good" }, "live") : ""];
    const cells = [count(examples), score?.toFixed(3) ?? "–", previous_score?.toFixed(3) ?? "–"];
    const tds = [element("td", {}, ...name), ...cells.map((cell) => element("td", {}, cell))];
    return element("tr", {}, ...tds);
  });
  $("blenders").replaceChildren(...rows);
  $("no-blender").hidden = rows.length > 0;
}

function showHealth(trouble) {
  $("health").textContent = trouble || "Live";
  $("health").className = `pill ${trouble ? "bad" : "good"}`;
}

async function refresh() {
  try {
    const { status, settings, time, users } = await api("status");
    showHealth(status.lag === null ? "Kafka is down" : !status.learners && "No learner is running");
    showFigures(status, time);
    showCharts(status.windows, time);
    showBlenders(status.blenders);
    startExplorer(settings, users);
  } catch (error) {
    showHealth(error instanceof TypeError ? "The server cannot be reached" : error.message);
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
