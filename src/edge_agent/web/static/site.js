// The cards of alerts, sensors, scores and the gateway.

import { sparkline } from "./chart.js";
import { card, element, pill, table } from "./dom.js";
import { duration, number, percent } from "./format.js";

const ALERTS = {
  peak_likely: "Peak likely",
  unexpected_demand: "Unexpected demand",
  sensor_dead: "Sensor dead",
  sensor_drift: "Sensor drift",
  model_unreliable: "Model unreliable",
};

const alertsOf = ({ alerts = {} }) =>
  Object.entries(alerts)
    .filter(([, alert]) => alert.state)
    .map(([name, alert]) => ({ ...alert, title: ALERTS[name] ?? name }));

/** What needs a person, above everything else. */
export function notices({ messages, simulated, clock }) {
  const { clock: gateway, storage, outputs } = messages.health;
  const notice = (tone, title, ...detail) => element(`p.notice.wide.${tone}`, element("b", title), " ", detail);
  return [
    simulated && notice("info", "Simulated data.", "Nothing here comes from a real greenhouse, or shows real accuracy."),
    alertsOf(messages)
      .filter(({ state }) => state === "active")
      .map(({ title, detail, since }) => notice("danger", `${title}.`, detail, since && ` Since ${clock.date(since)}.`)),
    !gateway.trusted && notice("warning", "The gateway's clock is wrong.", "Predictions leave out the time of day."),
    storage.state !== "ok" && notice("danger", "History is not being stored.", storage.detail),
    Object.entries(outputs).map(([name, { connected, detail }]) => !connected && notice("warning", `Not publishing to ${name}.`, detail)),
  ];
}

export function sensorCard({ messages, ages, units, trends, reach }) {
  const { values, missing } = messages.readings;
  const tiles = Object.entries(values).map(([name, value]) =>
    element(
      value == null ? ".sensor.faulty" : ".sensor",
      element("h3", name),
      element(".reading", number(value), value != null && units[name] && element("small", ` ${units[name]}`)),
      sparkline(trends.sensors[name] ?? [], reach),
      element("p.note", value == null ? missing[name] : ages[name] >= 1 ? `${duration(ages[name])} old` : "just read"),
    ),
  );
  const faults = Object.keys(missing).length;
  const summary = faults ? pill(`${faults} of ${tiles.length} missing`, "danger") : pill(`${tiles.length} reading`, "good");
  return card("wide", "Sensors", summary, element(".sensors", tiles));
}

export function scoreCard({ messages }) {
  const shown = (loss, accuracy) => [number(loss), accuracy != null && element("span.note", ` ${percent(accuracy)} right`)];
  const rows = Object.entries(messages.health.models).flatMap(([name, { scores }]) =>
    Object.entries(scores).map(([horizon, score]) => [
      [`${name} ${horizon}`, element("span.note", ` ${score.metric}, ${score.count} scored`)],
      element(score.loss <= score.baseline_loss ? "b.better" : "b.worse", shown(score.loss, score.accuracy)),
      [shown(score.baseline_loss, score.baseline_accuracy), element("span.note", ` ${score.baseline}`)],
    ]),
  );
  const body = rows.length ? table(["Prediction", "Model", "Simple guess"], rows) : element("p.note", "Nothing is scored yet.");
  return card("broad.scores", "Live scores", "Lower is better", body);
}

export function gatewayCard({ messages, clock }) {
  const { sources, outputs, storage, models, version, clock: gateway } = messages.health;
  const tones = { ok: "good", clear: "good", connected: "good", predicting: "good", synchronised: "good", unknown: "" };
  for (const state of ["down", "failing", "failed", "active", "offline"]) tones[state] = "danger";
  const row = (label, state, ...details) =>
    element("li", element("span", label, details.filter(Boolean).map((text) => element("p.note", text))), pill(state, tones[state] ?? "warning"));
  const list = (title, ...rows) => [element("h3", title), element("ul.facts.roomy", rows)];
  return card(
    "",
    "Gateway",
    `edge-agent ${version}`,
    list("Alerts", alertsOf(messages).map(({ title, state }) => row(title, state))),
    list(
      "Parts",
      Object.entries(sources).map(([name, { state, detail }]) => row(`From ${name}`, state, detail)),
      Object.entries(outputs).map(([name, { connected, detail, depth, dropped }]) =>
        row(`To ${name}`, connected ? "connected" : "offline", detail, depth > 1 && `${depth} ticks waiting`, dropped && `${dropped} ticks lost`),
      ),
      row("Storage", storage.state, storage.detail),
      row("Clock", gateway.synchronised ? "synchronised" : "not synchronised"),
      Object.entries(models).map(([name, { state, detail, trained_to }]) =>
        row(`Model ${name}`, state, detail ?? (trained_to && `Trained up to ${clock.date(trained_to)}`)),
      ),
    ),
  );
}
