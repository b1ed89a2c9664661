// Sending events. What the models have learned cannot be taken back exactly, so an event is
// held for a moment first, and Undo means that it is never sent.

import { $, api } from "./page.js";

const HOLD_MS = 4000;

let held = null; // { event, what, then, timer }
let inFlight = 0;

// `what` describes the event. `then` gets its token once it is stored.
export function hold(event, what, then) {
  if (held?.timer && held.what === what && held.event.user === event.user) return; // a double click
  if (held?.timer) send();
  held = { event, what, then, timer: setTimeout(send, HOLD_MS) };
  say(`About to send: ${what}.`, "Undo", "Send now");
}

// The event carries its timestamp, so sending it again is safe.
async function send() {
  const sent = held;
  clearTimeout(sent.timer);
  held = null;
  inFlight++;
  say(`Sending: ${sent.what}.`);
  try {
    const { token } = await api("events", {}, sent.event);
    await sent.then(token);
    if (!held && inFlight === 1) $("outbox").hidden = true;
  } catch (error) {
    if (held) clearTimeout(held.timer);
    const dropped = held ? ` Not sent either: ${held.what}.` : "";
    const outcome = error.status < 500 ? "Not stored" : "Not confirmed";
    held = { ...sent, timer: null };
    say(`${outcome}: ${sent.what}. ${error.message}.${dropped}`, "Dismiss", "Try again");
  } finally {
    inFlight--;
  }
}

function say(text, undo = "", send = "") {
  $("outbox").hidden = false;
  $("outbox-text").textContent = text;
  Object.assign($("undo"), { textContent: undo, hidden: !undo });
  Object.assign($("send"), { textContent: send, hidden: !send });
}

function undo() {
  clearTimeout(held.timer);
  held = null;
  $("outbox").hidden = true;
}

$("undo").onclick = undo;
$("undo").title = "Escape";
$("send").onclick = send;
addEventListener("keydown", ({ key }) => key === "Escape" && held && undo());
addEventListener("pagehide", () => held?.timer && send());
