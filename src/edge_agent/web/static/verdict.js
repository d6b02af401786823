// Whether all is well, and if not, what needs a person.

import { element, more } from "./dom.js";
import { count, kw, list } from "./format.js";

const URGENT = ["peak_imminent", "load_fault", "meter_suspect"];

const problem = (isUrgent, title, text, view) => ({ tone: isUrgent ? "danger" : "warning", title, text, view });

/** It doesn't wait for the alert, which is slow on purpose. */
function ofSensors(page, lacksMeter) {
  const { sources } = page.health;
  const all = Object.keys(page.values);
  const faulty = all.filter((name) => page.isFaulty(name));
  const down = Object.keys(sources).filter((name) => sources[name].state === "down");
  const alert = page.alerts.find(({ name, state }) => name === "sensor_dead" && state === "active");
  const connection = down.length && `The connection to ${list(down)} is down.`;
  const since = alert && `Since ${page.clock.moment(alert.since)}.`;
  const said = (...sentences) => sentences.filter(Boolean).join(" ");
  if (faulty.length === 1) {
    return problem(alert || connection || lacksMeter, `${page.label(faulty[0])} has no reading`, said(connection || `${page.whyMissing(faulty[0])}.`, since), "system");
  }
  if (faulty.length) {
    const names = `${list(faulty.map((name) => page.label(name)), 2)}.`;
    const isUrgent = alert || connection || lacksMeter || faulty.length > all.length / 4;
    return problem(isUrgent, `${faulty.length} of ${all.length} sensors have no reading`, said(connection, names, since), "system");
  }
  if (alert) {
    const names = list(alert.sensors.map((name) => page.label(name)));
    return problem(false, "A sensor was silent, and is being watched", `${names}. The fault began on ${page.clock.moment(alert.since)}.`, "system");
  }
  return connection && problem(false, "A connection is down", connection, "system");
}

function ofGateway(page) {
  const { clock, storage, outputs, plans = {} } = page.health;
  const unplanned = Object.keys(plans).filter((name) => ["stale", "absent"].includes(plans[name].state)).map((name) => page.label(name));
  return [
    storage.state !== "ok" && problem(true, "Readings are not being stored", storage.detail, "system"),
    !clock.trusted && problem(false, "The gateway's clock is wrong", "Costs, peaks and learning wait until it is right.", "system"),
    Object.entries(outputs).map(
      ([name, { connected, detail }]) => !connected && problem(false, name === "notify" ? "Alerts don't reach your phone" : `Nothing is sent to ${name}`, detail, "system"),
    ),
    unplanned.length && problem(false, unplanned.length > 1 ? `${unplanned.length} plans are missing` : "A plan is missing", `${list(unplanned)}.`, "system"),
    page.allModels.map(({ name, state, detail }) => state === "failed" && problem(false, `The model ${page.label(name)} has failed`, detail, "models")),
  ];
}

/** The card below says what to switch off, so a peak needs only its figures here. */
function ofAlert(page, { name, title, detail }) {
  const { projected_kw: projected, limit_kw: limit, block_end: end } = page.demand ?? {};
  const isOver = name.startsWith("peak_") && limit != null && projected > limit;
  const text = isOver ? `Heading for ${kw(projected)} by ${page.clock.time(end)}. The limit is ${kw(limit)}.` : detail;
  return problem(URGENT.includes(name), title, text);
}

/** The urgent ones first. */
export function problems(page) {
  const covered = ["sensor_dead", page.isActive("peak_imminent") && "peak_likely"];
  const alerts = page.alerts
    .filter(({ name, state }) => state === "active" && !covered.includes(name))
    .map((alert) => ofAlert(page, alert));
  // Without the meter, the alerts about it are only what was last known.
  const lacksMeter = page.site.meter && page.isFaulty(page.site.meter);
  const sensors = ofSensors(page, lacksMeter);
  const found = [...(lacksMeter ? [sensors, alerts] : [alerts, sensors]), ofGateway(page)].flat(2).filter(Boolean);
  return found.sort((one, other) => (other.tone === "danger") - (one.tone === "danger"));
}

const line = (tone, title, ...rest) => element(`.finding.${tone}`, element("span.sign"), element("", element("h2", title), rest));

export function verdictCard(page) {
  const found = problems(page);
  if (found.length) {
    // Only the first is told in full, so that the meter stays on a phone's first screen.
    const lines = found.map(({ tone, title, text, view }, index) =>
      index
        ? line(`${tone}.brief`, more(title, view ?? "system", { at: !view && "checks" }))
        : line(tone, title, element("p", text, " ", view && more("Details", view))),
    );
    return element(`section.card.wide.verdict.${found[0].tone}`, lines);
  }
  const reading = Object.values(page.values).filter((value) => value != null).length;
  const awaited = Object.keys(page.values).filter((name) => page.isAwaited(name) && !page.site.sensors[name].is_seldom).length;
  const isLearning = page.allModels.some(({ state }) => state !== "predicting");
  const unknown = page.alerts.filter(({ state }) => state === "unknown").length;
  const facts = [`${count(reading, "sensor")} reading, no alerts.`, awaited && `Waiting for ${awaited} more.`, isLearning && "It is still learning this site."];
  const checks = unknown && more(`${unknown} of ${page.alerts.length} checks have too little data now`, "system", { at: "checks" });
  const title = reading ? "All is well" : "Waiting for readings";
  return element("section.card.wide.verdict.good", line("good", title, element("p", facts.filter(Boolean).join(" "), " ", checks)));
}
