// The first view: whether all is well, the meter, what to do, and what it costs.

import { tomorrowCard } from "./ahead.js";
import { bar, card, caution, element, figure, link, more, note, pill, placed, row, rows, total } from "./dom.js";
import { chance, duration, interval, kw, list, money, number, power } from "./format.js";
import { forecastCards } from "./forecasts.js";
import { demandChart, loaded } from "./past.js";
import { verdictCard } from "./verdict.js";

/** What the other sensors suggest. It is said only where it adds to the meter. */
function estimate(page, metered) {
  const model = page.allModels.find(({ kind, targets }) => kind === "energy" && targets?.[0] === page.site.meter);
  const made = model?.predictions.find(({ horizon_min }) => !horizon_min);
  if (!made || made.quality === "blind") return null;
  const range = interval(made.edges, made.interval, made.unit);
  if (metered == null) return note(`Estimated from the other sensors: ${range}.`);
  const beyond = Math.max((made.low ?? -Infinity) - metered, metered - (made.high ?? Infinity));
  const isUnlikely = made.posterior[made.edges.filter((edge) => edge <= metered).length] < 0.05;
  return isUnlikely && beyond > 0.1 * Math.abs(metered) && caution(`The meter and the estimate disagree: the other sensors suggest ${range}.`);
}

function meter(page) {
  const name = page.site.meter;
  const [value, age = 0] = [page.values[name], page.ages[name]];
  if (value == null) return [element(".figure.absent", "No reading"), note(`${page.whyMissing(name)}.`), estimate(page, value)];
  const isOld = age >= Math.max(90, 2 * page.site.period);
  return [
    element(isOld ? ".meter.old" : ".meter", figure(power(Math.abs(value)), `${page.site.sensors[name].unit ?? "kW"}${value < 0 ? " to the grid" : ""}`)),
    isOld && caution(`This reading is ${duration(age)} old.`),
    page.isActive("meter_suspect") ? caution("This reading is not believed.") : estimate(page, value),
  ];
}

function advice(page) {
  const { headroom_kw: room, shed, savable, block_end, limit_kw: limit, projected_kw: projected } = page.demand;
  const say = (tone, title, ...rest) => element(`.advice.${tone}`, element("b", title), rest);
  const isLost = savable === false && note(`This ${page.blockName} will pass the limit even so, but its peak will be lower.`);
  if (shed?.length) {
    const loads = shed.map(({ load, kw: draw }) => (draw == null ? page.label(load) : `${page.label(load)} (${kw(draw)})`));
    const isClose = projected != null && projected <= limit && note("The limit is so close that one more device could pass it.");
    return say("danger", `Switch off ${list(loads, Infinity)}`, isLost, isClose);
  }
  if (room == null || limit == null) return null;
  if (room < 0) return say("danger", isLost ? "Switch off what you can" : `Switch off ${kw(-room)} now`, isLost);
  return say("good", `Room for ${kw(room)} more`, ` until ${page.clock.time(block_end)}`);
}

function block(page) {
  const { limit_kw: limit, projected_kw: projected, block_start, block_end, probability, method } = page.demand;
  const scale = 1.12 * Math.max(limit ?? 0, projected ?? 0);
  const charge = page.messages.cost?.month.peak_kw != null && page.messages.cost.new_peak_cost;
  const why = page.health.clock.trusted ? "too few usable readings from the meter" : "the clock is wrong";
  return element(
    limit != null && projected > limit ? ".block.danger" : ".block",
    element(".heading", element("h3", `This ${page.blockName}`), element(".aside", `${page.clock.time(block_start)} to ${page.clock.time(block_end)}`)),
    element(
      ".heading",
      projected == null ? element("span", `Not known: ${why}.`) : element("span", "Heading for ", element("b", kw(projected))),
      element(".aside", limit == null ? "No limit now" : `Limit ${kw(limit)}`),
    ),
    limit != null && projected != null && bar(projected / scale, placed(element(".mark"), "left", limit / scale)),
    advice(page),
    charge >= 0.005 && note(`As it is going, this new peak adds ${money(charge)} ${page.currency} to the month's bill.`),
    method === "model" && probability != null && note(`Chance of passing the limit within an hour: ${chance(probability)}.`),
  );
}

function powerCard(page) {
  const name = page.site.meter;
  const measured = page.values[name] != null && `Meter at ${page.clock.time(page.now - (page.ages[name] ?? 0))}`;
  return card("power", "Power now", measured, meter(page), page.demand && block(page));
}

function loadsCard(page) {
  const { loads, other_kw: other } = page.messages.loads;
  const all = Object.entries(loads).map(([name, load]) => ({ ...load, name: page.label(name), level: page.values[name.split("+")[0]] }));
  const running = all.filter(({ level, kw }) => level > 0 && kw).sort((one, other) => other.kw - one.kw);
  const most = Math.max(Math.abs(other), ...running.map(({ kw }) => Math.abs(kw)));
  const draw = (name, value, tone = "") => row([name, element(`.${tone}`, bar(Math.abs(value) / most))], kw(value));
  const named = (test, text) => all.some(test) && note(`${text}: ${list(all.filter(test).map(({ name }) => name), 6)}.`);
  const hasLimit = page.demand?.limit_kw != null;
  return card(
    "loads",
    "Running now",
    "Estimated",
    rows(
      running.map(({ name, kw, shed }) => draw([name, shed && [" ", pill("Switch off", "danger")]], kw, shed ? "danger" : kw < 0 ? "info" : "")),
      other != null && draw("Everything else", other, "quiet"),
    ),
    named(({ level, kw }) => level > 0 && kw == null, "On, with kW not known yet"),
    named(({ level, fits }) => level === 0 && hasLimit && fits, "Off, and may start"),
    named(({ level, fits }) => level === 0 && hasLimit && fits === false, "Off, and should wait for room or for its turn"),
    named(({ level, fits }) => level === 0 && (!hasLimit || fits == null), "Off"),
    named(({ level }) => level == null, "No reading"),
  );
}

function costCard(page) {
  const { today, month, currency, detail } = page.messages.cost ?? {};
  // With prices, the peak is the one that the demand charge and the statement use.
  const [peak, start] = month?.start ? [month.peak_kw, month.peak_start] : [page.demand.billed_peak_kw, page.demand.billed_peak_start];
  const spent = (name, { cost, kwh, demand_charge: charge }) =>
    cost != null ? total(name, money(cost + (charge ?? 0)), currency, kwh != null && `${number(kwh)} kWh`) : kwh != null ? total(name, number(kwh), "kWh", "No price is known") : total(name, "Not known");
  const highest = peak == null ? ["None yet", null, `It needs one whole ${page.blockName}`] : [power(peak), "kW", start && page.clock.moment(start)];
  return card(
    "cost",
    month ? "Cost so far" : "This month",
    null,
    element(
      ".totals",
      month && [spent("Today", today), spent("This month", month)],
      total("Peak this month", ...highest),
      month?.demand_charge != null && total("Charge for the peak", money(month.demand_charge), currency, "Part of this month's cost"),
    ),
    note(detail),
    element(".links", more("By day", "past", { span: "month" }), link("a.more", "statement.html", "Statement")),
  );
}

export function nowView(page) {
  const { meter } = page.site;
  const recent = meter && loaded(page.load("past.json"), (past) => demandChart(page, past));
  return [
    verdictCard(page),
    meter && [powerCard(page), card("broad.recent", ["Last 24 hours ", element("small", page.site.sensors[meter].unit ?? "kW")], more("Earlier", "past"), recent)],
    Object.keys(page.messages.loads?.loads ?? {}).length && loadsCard(page),
    page.demand && costCard(page),
    page.allModels.map((model) => model.curve && tomorrowCard(page, model)),
    forecastCards(page),
  ];
}
