// The rest of today and tomorrow, and what a change of plan would do.

import { chart, sparkline } from "./chart.js";
import { address, card, caution, element, more, note, row, rows, select, total, withAttributes } from "./dom.js";
import { cautions, progress } from "./forecasts.js";
import { amount, chance, known, kw, list, money, number, power, seconds } from "./format.js";
import { loaded } from "./past.js";

const dayName = (page, { date }) => (date === page.clock.iso(page.now) ? "Rest of today" : "Tomorrow");

const hasLimit = (page, { targets }) => page.site.tariff?.has_limit && targets[0] === page.site.meter;

function dayTotals(page, model, day) {
  // The curve was made before the block in progress, which knows better.
  const { limit_kw: limit, projected_kw: projected } = page.demand ?? {};
  const isOver = day.date === page.clock.iso(page.now) && limit != null && projected > limit;
  const over = isOver ? ["Now", null, `heading for ${kw(projected)}`] : [chance(day.over_limit), "chance"];
  return element(
    ".totals",
    total("Energy", number(day.kwh), "kWh", `likely ${number(day.kwh_low)} to ${number(day.kwh_high)}`),
    day.cost != null && total("Cost", money(day.cost), page.currency),
    total("Peak", power(day.peak_kw), "kW"),
    hasLimit(page, model) && element(isOver || day.over_limit >= 0.5 ? ".alarming" : "", total("Over the limit", ...over)),
  );
}

function remarks(page, { curve, targets }) {
  const gaps = Object.entries(curve.unplanned).map(([name, [[start]]]) => `${page.label(name)} has no plan from ${page.clock.moment(start)}.`);
  const silent = curve.missing.filter((name) => targets.includes(name));
  const unlearned = curve.missing.filter((name) => !curve.unplanned[name] && !silent.includes(name)).map((name) => page.label(name));
  return [caution(...gaps, unlearned.length && `It can't tell yet what ${list(unlearned)} will do.`), cautions(page, [{ ...curve, missing: silent }])];
}

/** For the first view. */
export function tomorrowCard(page, model) {
  const { days, start, step_min, expected, unit } = model.curve;
  const edges = Array.from({ length: expected.length + 1 }, (_, index) => seconds(start) + 60 * step_min * index);
  const first = expected.length - Math.round((60 * days.at(-1).hours) / step_min);
  const options = { title: "Expected power", edges: edges.slice(first), clock: page.clock, isLow: true, format: (value) => amount(value, unit) };
  const small = chart(options, ["area", "steps"].map((shape) => ({ label: shape === "area" && "Expected kW", kind: "expected", shape, values: expected.slice(first) })));
  return card("tomorrow", "Tomorrow", "Forecast", dayTotals(page, model, days.at(-1)), small, remarks(page, model), more("The curve, and what if", "ahead", { model: model.name }));
}

function curveChart(page, { edges, curve, limit }, changed) {
  return chart(
    { title: "Expected power", edges, clock: page.clock, format: (value) => amount(value, curve.unit) },
    !changed && { label: "Likely range", kind: "expected", shape: "area", values: curve.q90, low: curve.q10 },
    { label: changed ? "As planned" : "Expected", kind: "expected", shape: changed ? "area" : "steps", values: curve.expected },
    changed && { label: "With the change", kind: "changed", shape: "steps", values: changed.expected },
    { label: "Limit", kind: "limit", shape: "steps", values: limit },
  );
}

/** The times at which a load runs, by day. */
function hoursOf(page, edges, values) {
  const days = new Map();
  values.forEach((value, at) => {
    if (!value || values[at - 1]) return;
    const end = values.findIndex((later, index) => index > at && !later);
    const day = page.clock.date(edges[at]) === page.clock.date(page.now) ? "Today" : "Tomorrow";
    days.set(day, [...(days.get(day) ?? []), `${page.clock.time(edges[at])}\u00a0to\u00a0${page.clock.time(edges.at(end))}`]);
  });
  return [...days].map(([day, spans]) => `${day} ${list(spans)}.`).join(" ");
}

function plannedLoads(page, { edges, planned }) {
  const lines = Object.entries(planned).map(([name, values]) => {
    const most = known(values).reduce((one, other) => (Math.abs(other) > Math.abs(one) ? other : one), 0);
    const hours = known(values).length ? hoursOf(page, edges, values) || "Planned to stay off." : "No plan.";
    return element(".planned", element(".heading", element("span", page.label(name), most && element("small", ` ${kw(most)}`)), note(hours)), sparkline(values, "area", true));
  });
  return lines.length && [element("h3", "Planned loads"), lines];
}

function priceChart(page, { edges, price }) {
  const unit = `${page.currency || "Price"} per kWh`;
  if (new Set(known(price)).size < 2) return known(price).length && note(`The price is ${amount(known(price)[0], page.currency)} per kWh.`);
  const options = { title: "Price", edges, clock: page.clock, isLow: true, format: (value) => amount(value, page.currency) };
  return chart(options, { kind: "price", shape: "area", values: price }, { label: unit, kind: "price", shape: "steps", values: price });
}

function whatIfForm(page, model, loads, query) {
  const time = (value) => withAttributes(element("input"), { type: "time", value, required: "" });
  const fields = {
    load: select("Load", loads.map((name) => [name, page.label(name)]), query.load),
    state: select("Switched", [["on", "On"], ["off", "Off"]], query.state),
    from: time(query.from ?? "16:00"),
    to: time(query.to ?? "22:00"),
  };
  const form = element(
    "form",
    element(".fields", element("label", "Load", fields.load), element("label", "Switched", fields.state)),
    element(".fields", element("label", "From", fields.from), element("label", "To", fields.to)),
    element("button", "Work it out"),
  );
  form.oninput = () => (form.dataset.edited = "");
  form.onsubmit = (event) => {
    event.preventDefault();
    location.hash = address("#ahead", { model: model.name, ...Object.fromEntries(Object.entries(fields).map(([key, { value }]) => [key, value])) });
  };
  return form;
}

function difference(page, model, answer) {
  const days = answer.changed.days.map((after, index) => {
    const before = answer.curve.days[index];
    const line = (name, key, format, unit) => {
      const change = after[key] - before[key];
      const signed = format(Math.abs(change)) === format(0) ? "No change" : `${change > 0 ? "+" : "−"}${format(Math.abs(change))} ${unit}`;
      return row(name, signed, `From ${format(before[key])} to ${format(after[key])}`);
    };
    return element(
      ".horizon",
      element("h3", dayName(page, after)),
      rows(
        after.cost != null && line("Cost", "cost", money, page.currency),
        line("Energy", "kwh", (value) => number(Math.round(value)), "kWh"),
        line("Peak", "peak_kw", (value) => value.toFixed(1), "kW"),
        hasLimit(page, model) && row("Chance of passing the limit", chance(after.over_limit), `It was ${chance(before.over_limit)}`),
      ),
    );
  });
  return [element(".horizons", days), curveChart(page, answer, answer.changed)];
}

export function aheadView(page, query) {
  const outlooks = page.allModels.filter(({ kind }) => kind === "outlook");
  const model = outlooks.find(({ name }) => name === query.model) ?? outlooks[0];
  if (!model) return card("wide", "No outlook", null, note('To see tomorrow here, add a model with kind = "outlook" to the site file.'));
  if (!model.curve) return card("wide", "No outlook yet", null, page.health.clock.trusted ? progress(page, model) : note("It needs the right time."));
  const answer = page.load(address("ahead.json", { model: model.name }));
  const loads = answer.data?.loads;
  const asked = query.load && page.load(address("ahead.json", { ...query, model: model.name }));
  const others = outlooks.filter((each) => each !== model).map(({ name }) => more(page.label(name), "ahead", { model: name }));
  return [
    model.curve.days.map((day) => card("day", dayName(page, day), "Forecast", dayTotals(page, model, day))),
    card(
      "wide.curve",
      ["Until the end of tomorrow ", element("small", model.curve.unit)],
      others,
      loaded(answer, (data) => [curveChart(page, data), plannedLoads(page, data), priceChart(page, data)]),
      remarks(page, model),
    ),
    loads && card("wide.what-if", "What if", "This switches nothing", loads.length ? whatIfForm(page, model, loads, query) : note("No load's kW is known yet.")),
    asked && card("wide.outcome", "With this change", "On both days", loaded(asked, (data) => difference(page, model, data))),
  ];
}
