// Numbers, times and names as a grower would say them.

const formats = [0, 1, 2, 3].map((digits) => new Intl.NumberFormat("en", { maximumFractionDigits: digits, useGrouping: false }));

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  return formats[size >= 100 ? 0 : size >= 10 ? 1 : size >= 0.1 ? 2 : 3].format(value).replace(/^-0$/, "0");
}

export const amount = (value, unit) => (value == null || !unit ? number(value) : `${number(value)}\u00a0${unit}`);

/** A model is never certain, so rounding doesn't say that it is. */
export const chance = (share) => (share > 0.995 ? ">99%" : share < 0.005 ? "<1%" : percent(share));

export const percent = (share) => `${Math.round(100 * share)}%`;

export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 5400) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

export const span = (minutes) => (minutes % 60 ? `${minutes} min` : `${minutes / 60} h`);

export const horizon = (minutes) => (minutes ? `In ${span(minutes)}` : "Now");

export function interval(edges, index) {
  if (!edges.length) return "any";
  if (index === 0) return `under ${number(edges[0])}`;
  if (index === edges.length) return `${number(edges[index - 1])} or more`;
  return `${number(edges[index - 1])} to ${number(edges[index])}`;
}

/** Formats times on the site's clock, wherever the phone is. */
export function siteClock(zone) {
  // Not every browser takes an offset as a zone.
  const [, sign, hours, minutes] = zone.match(/^([-+])(\d\d):?(\d\d)/) ?? [];
  const shift = sign ? Number(`${sign}60000`) * (60 * hours + Number(minutes)) : 0;
  const style = (options) => {
    const format = new Intl.DateTimeFormat("en-GB", { timeZone: sign ? "UTC" : zone, ...options });
    return (time) => format.format(new Date(time).getTime() + shift);
  };
  const time = { hour: "2-digit", minute: "2-digit" };
  return { time: style(time), date: style({ day: "numeric", month: "short", ...time }) };
}
