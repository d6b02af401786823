// Lines stretch with the page, while their labels are HTML and keep their size.

import { element, placed, withAttributes } from "./dom.js";
import { number } from "./format.js";

const known = (values) => values.filter((value) => value != null);

/** A line breaks where more than `reach` steps have no value. */
function line(values, low, high, reach, kind) {
  let last = -Infinity;
  const moves = values.map((value, index) => {
    if (value == null) return "";
    const y = (100 - (100 * (value - low)) / (high - low)).toFixed(1);
    const move = index - last > reach ? `M${index} ${y}h0` : `L${index} ${y}`;
    last = index;
    return move;
  });
  return withAttributes(element(`path.${kind}`), { d: moves.join("") });
}

const canvas = (count, label, ...lines) =>
  withAttributes(element("svg", lines), {
    viewBox: `0 0 ${count - 1} 100`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": label,
  });

export function sparkline(values, reach) {
  if (known(values).length < 2) return element(".spark");
  const [low, high] = [Math.min(...known(values)), Math.max(...known(values))];
  const label = `From ${number(low)} to ${number(high)} in the last 24 hours`;
  return element(".spark", canvas(values.length, label, line(values, low, high > low ? high : low + 1, reach, "trend")));
}

function levels(values) {
  const [low, high] = [Math.min(0, ...values), Math.max(0.1, ...values)];
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => (high - low) / size <= 5);
  const first = Math.floor(low / step);
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => (first + index) * step);
}

/** `series` are `{label, kind, values}` on the steps of `trends`; later ones are drawn on top. */
export function chart(series, { start, step }, reach, clock) {
  const count = series[0].values.length;
  const grid = levels(series.flatMap(({ values }) => known(values)));
  const [low, high] = [grid[0], grid.at(-1)];
  const times = series[0].values.map((_, index) => clock.time(1000 * (start + index * step)));
  const plot = element(
    ".plot",
    grid.map((level) => placed(element(".level", element("span", number(level))), "bottom", (level - low) / (high - low))),
    times.map(
      (time, index) =>
        /^(00|04|08|12|16|20):00/.test(time) && placed(element("span.hour", time), "left", index / (count - 1)),
    ),
    canvas(count, "Predicted and metered demand", series.map(({ values, kind }) => line(values, low, high, reach, kind))),
  );
  return [plot, element(".legend", series.map(({ label, kind }) => element(`span.${kind}`, label)).reverse())];
}
