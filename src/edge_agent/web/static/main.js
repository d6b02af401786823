// Keeps the page current, and says loudly when it isn't.

import { element } from "./dom.js";
import { duration, siteClock } from "./format.js";
import { predictionCards } from "./predictions.js";
import { healthCards, notices, scoreCard, sensorCard } from "./site.js";

const POLL_MS = 2000;
const PATIENCE_MS = 8000;

const byId = (id) => document.getElementById(id);

let status = JSON.parse(byId("status").textContent);
let clock;
let heardAt = Date.now();
let reachable = true;

function drawCards() {
  clock = siteClock(status.site.timezone);
  byId("name").textContent = status.site.name;
  const view = { ...status, clock, reach: Math.ceil(status.site.period / status.trends?.step) };
  const parts = status.messages ? [notices, predictionCards, sensorCard, healthCards, scoreCard] : [];
  byId("cards").replaceChildren(...element("", parts.map((part) => part(view))).children);
}

function drawPulse() {
  const unheard = Math.max(0, Date.now() - heardAt);
  const last = status.messages && clock.date(status.messages.readings.time);
  const age = duration(status.silence + unheard / 1000);
  const old = last ? `Everything below is old: it is from ${last}, ${age} ago.` : "";
  let [label, tone, trouble] = [`Live · ${last}`, "good", ""];
  if (!reachable || unheard > POLL_MS + PATIENCE_MS) [label, tone, trouble] = ["Unreachable", "danger", `The gateway doesn't answer. ${old}`];
  else if (!last) [label, tone, trouble] = ["Starting", "warning", "Waiting for the first readings."];
  else if (!status.ticking) [label, tone, trouble] = ["Stopped", "danger", `The daemon has stopped ticking. ${old}`];
  Object.assign(byId("pulse"), { textContent: label, className: `pill ${tone}` });
  Object.assign(byId("trouble"), { textContent: trouble, className: tone, hidden: !trouble });
  document.body.classList.toggle("stale", Boolean(trouble));
  document.title = `${trouble ? `${label} · ` : ""}${status.site.name} · edge-agent`;
}

async function get(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw new Error(`${path}: ${response.status}`);
  return response.json();
}

async function poll() {
  try {
    const pulse = await get("pulse.json");
    if (pulse.tick !== status.tick) {
      const previous = status;
      status = await get("status.json");
      const [before, now] = [previous, status].map(({ messages }) => messages?.health.version);
      if (before && now && before !== now) location.reload();
      drawCards();
    } else {
      Object.assign(status, pulse);
    }
    [heardAt, reachable] = [Date.now(), true];
  } catch {
    reachable = false;
  }
  drawPulse();
  setTimeout(poll, POLL_MS);
}

drawCards();
drawPulse();
setTimeout(poll, POLL_MS);
// A phone that wakes up shows its old page before the next answer arrives.
document.addEventListener("visibilitychange", drawPulse);
