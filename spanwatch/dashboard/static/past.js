// The panels that read the history, for the period that the reader has chosen.
import { modesChart, trendChart } from "./charts.js";
import { badge, h, menu, named, note, panel, table } from "./elements.js";
import { count, digits, duration, fixed, iso, percent, seconds, small, utc } from "./formats.js";
import { choice, choose } from "./place.js";
import { address, recall } from "./server.js";

const DAY_S = 86400;
const PERIODS = [["1", "Last day"], ["7", "Last week"], ["31", "Last month"], ["365", "Last year"], ["all", "All time"], ["dates", "Between dates"]];
const STEPS = { 60: "minute", 3600: "hour", [DAY_S]: "day" };
const FIRST_ROWS = 10;
const DRAWN_LIMITS = ["value", "mean"];

/** Shows an answer from the history through `draw`, once it is there. */
function answered({ data, error }, draw) {
  if (error) return note(`The history cannot be read: ${error}`);
  return data ? draw(data) : note("Loading…");
}

function chosenPeriod(row, nowS) {
  const [days, control] = menu("period", "Period", PERIODS);
  if (days !== "dates") {
    // A site that has stopped would otherwise show nothing. Whole hours keep the question the same for a while.
    const endS = 3600 * Math.floor(Math.min(row.time_s ?? nowS, nowS) / 3600);
    return { control, subject: { days }, bounds: days === "all" ? {} : { start_s: endS - days * DAY_S } };
  }
  const [fromS, toS] = [seconds(choice("from")), seconds(choice("to"))];
  const bounds = { start_s: fromS, end_s: toS && toS + DAY_S };
  const dateInput = (name, label) => h("label", null, `${label} `, h("input", {
    id: `choose-${name}`, type: "date", defaultValue: choice(name), max: iso(nowS + DAY_S).slice(0, 10),
    onChange: (event) => choose({ [name]: event.target.value }),
  }));
  return { control: [control, dateInput("from", "From"), dateInput("to", "To")], subject: bounds, bounds, hasDates: true };
}

function periodPanel(row, { control, bounds }) {
  const report = h("a", { id: "report", class: "button", href: address("report", { site: row.site, ...bounds }), target: "_blank" },
    "Open its report");
  return panel("period", "Period", [control, report],
    bounds.end_s && bounds.end_s <= bounds.start_s && note("The period ends before it begins."));
}

function limitWords({ of, amber, red, hold_s }, unit) {
  const levels = Object.entries({ amber, red }).filter(([, level]) => level)
    .map(([colour, [low, high]]) => `${colour} outside ${digits(low, 4)} to ${digits(high, 4)} ${unit}`);
  return `Limit on the ${of.replaceAll("_", " ")}: ${levels.join(", ")}${hold_s ? `, for ${duration(hold_s)}` : ""}.`;
}

function trendPanel(row, { config, verdict }, ask) {
  const channels = config?.channels ?? {};
  const names = Object.keys({ ...channels, ...verdict?.channels });
  const troubled = row.problems.flatMap(({ what }) => names.filter((name) => what.startsWith(`${name}: `)));
  const [name, nameControl] = menu("channel", "Channel", named([...new Set([...troubled, ...names])]));
  if (name === undefined) return panel("trend", "Readings", null, note("No channel is known yet."));
  const thermometers = names.filter((each) => channels[each]?.kind === "temperature" && each !== name);
  const [against, axisControl] = menu("against", "Against", [["", "Over time"], ...thermometers.map((each) => [each, `Against ${each}`])]);
  const { unit = "", limits = [] } = channels[name] ?? {};
  const levels = limits.filter(({ of }) => DRAWN_LIMITS.includes(of)).flatMap(({ amber, red }) =>
    [...(amber ?? []).map((value) => ({ value, colour: "amber" })), ...(red ?? []).map((value) => ({ value, colour: "red" }))]);
  const answer = ask("trend", "trend", { name, against: against || null });
  return panel("trend", "Readings", [nameControl, axisControl], answered(answer, (trend) => [
    trend.times_s.length
      ? trendChart(answer.key, trend, { title: `${name} (${unit})`, levels, against: against && `${against} (${channels[against].unit})` })
      : note("It has no readings in this period."),
    note([`Each point is one ${STEPS[trend.step_s]}.`, ...limits.map((limit) => limitWords(limit, unit))].join(" ")),
  ]));
}

function betaPanel(row, { verdict }, ask) {
  const members = Object.keys(verdict?.members ?? {});
  const [name, memberControl] = menu("of", "Member", members.length > 1 ? [["", "Worst member"], ...named(members)] : []);
  const [quantity, control] = menu("margin", "Figure", [["beta", "Reliability index β"], ["dcr", "Load / resistance (dcr)"]]);
  const look = quantity === "dcr" ? { title: "dcr", only: "max", levels: [{ value: 1, colour: "red", name: "overload at 1" }] }
    : { title: "β", only: "min", levels: row.target_beta == null ? [] : [{ value: row.target_beta, colour: "red", name: `target ${row.target_beta}` }] };
  const answer = ask("beta", "trend", { quantity, name });
  return panel("beta", "Safety margin", [control, memberControl], answered(answer, (trend) => (trend.times_s.length
    ? [trendChart(answer.key, trend, look), note(`Each point is the worst of one ${STEPS[trend.step_s]}.`)]
    : note("No member was judged in this period."))));
}

const rowsWanted = (list) => Math.min(Math.max(Math.round(choice(list)) || 0, FIRST_ROWS), 100000);
const showMore = (list) => h("button", { id: `more-${list}`, onClick: () => choose({ [list]: 5 * rowsWanted(list) }) }, "Show more");

const LOG_LINES = {
  alarm: ({ state, text }) => [badge(state === "safe" && text ? "warning" : state), text || (state === "safe" ? "No alarm stands." : "Nothing is judged yet.")],
  overload: ({ text, dcr }) => [badge("unsafe", "overload"), `${text}: the load reached ${fixed(dcr, 2)} times its design resistance.`],
  ack: ({ user, note: remark, text }) => [h("b", null, "Acknowledged"), [`By ${user}.`, remark && `Note: ${remark}.`, text && `Cleared: ${text}`].filter(Boolean).join(" ")],
  offline: () => [badge("stale", "offline"), "The device went offline."],
  online: () => [h("b", null, "Online"), "The device came back."],
  outage: ({ duration_s }) => [badge("stale", "outage"), `No samples were judged for ${duration(duration_s)}.`],
};

/** It goes back as far as the history does, unless dates are chosen. */
function logPanel(row, { alarm }, period) {
  const subject = { site: row.site, ...(period.hasDates && period.bounds) };
  const answer = recall("log", "log", subject, { most: rowsWanted("log"), news: `${alarm?.time} ${row.state}` });
  return panel("log", "Log of alarms", null, answered(answer, ({ lines, has_more }) => (lines.length ? [
    table(lines, ({ time_s, kind, text }) => `${time_s} ${kind} ${text}`, {
      Time: ({ time_s }) => h("span", { class: "when" }, utc(time_s)),
      What: (line) => LOG_LINES[line.kind](line)[0],
      Details: (line) => LOG_LINES[line.kind](line)[1],
    }),
    has_more && showMore("log"),
  ] : note("Nothing has been logged."))));
}

function eventsPanel({ config }, ask) {
  const [order, control] = menu("order", "Order", [["latest", "Latest first"], ["largest", "Largest first"]]);
  const answer = ask("events", "events", { largest: order === "largest" }, { most: rowsWanted("events") });
  const largest = (entries, size) => Object.entries(entries).sort(([, a], [, b]) => size(b) - size(a))[0] ?? [];
  return panel("events", "Vehicles and trains", control, answered(answer, ({ count: total, events }) => {
    const rows = events.map(({ time_s, event }) => ({
      ...event, time_s, gauge: largest(event.channels, ({ peak }) => Math.abs(peak)), member: largest(event.members, ({ damage }) => damage),
    }));
    return total ? [
      table(rows, ({ id }) => id, {
        Time: ({ time_s }) => h("span", { class: "when" }, utc(time_s)),
        "Largest peak": ({ gauge: [name, read] }) => read && `${digits(read.peak)} ${config?.channels[name]?.unit ?? ""} on ${name}`,
        "Dynamic factor": ({ gauge: [, read] }) => fixed(read?.dynamic_factor, 2),
        Duration: ({ duration_s }) => fixed(duration_s, 1, " s"),
        Speed: ({ speed_m_s }) => fixed(speed_m_s && 3.6 * speed_m_s, 0, " km/h"),
        "Fatigue damage": ({ member: [name, did] }) => (did?.damage ? `${small(did.damage)} on ${name}` : did?.damage),
      }),
      note(`${rows.length} of ${count(total, "event")} in this period.`),
      rows.length < total && rows.length >= rowsWanted("events") && showMore("events"),
    ] : note("None has been found in this period.");
  }));
}

function modesPanel({ modes }, ask) {
  if (!modes?.modes.length) {
    return panel("modes", "Modes of vibration", null, note("None has been identified. That takes a few minutes of vibration."));
  }
  const now = { time_s: seconds(modes.time), temperature_degc: modes.temperature_degc,
    frequencies_hz: Object.fromEntries(modes.modes.map(({ id, frequency_hz }) => [id, frequency_hz])) };
  const answer = ask("modes", "modes", {});
  const points = answer.data?.length ? answer.data : [now];
  const withTemperature = points.filter((point) => point.temperature_degc != null);
  const axes = [["time", "Over time"], ...(withTemperature.length ? [["temperature", "Against temperature"]] : [])];
  const [axis, axisControl] = menu("axis", "Against", withTemperature.length === points.length ? axes.reverse() : axes);
  const [id, modeControl] = menu("mode", "Mode", [["", "All modes"], ...modes.modes.map((mode) => [`${mode.id}`, fixed(mode.frequency_hz, 2, " Hz")])]);
  const drawn = axis === "time" ? points : withTemperature;
  return panel("modes", "Modes of vibration", [modeControl, axisControl],
    h("ul", { class: "modes" }, modes.modes.map((mode) =>
      h("li", { key: mode.id }, h("b", null, fixed(mode.frequency_hz, 2, " Hz")), ` damping ${percent(mode.damping)}`))),
    note(`As found at ${utc(now.time_s)}. The chart has one point an hour.`),
    modesChart(`${answer.key} ${axis} ${id}`, drawn, id, axis === "temperature"),
    drawn.length < points.length && note(`Hours with no temperature are shown over time only: ${points.length - drawn.length}.`));
}

export function pastPanels(row, { detail, now_s }) {
  const period = chosenPeriod(row, now_s);
  const ask = (name, question, subject, details) =>
    recall(name, question, { site: row.site, ...period.subject, ...subject }, { ...period.bounds, ...details });
  return {
    period: periodPanel(row, period), trend: trendPanel(row, detail, ask), beta: betaPanel(row, detail, ask),
    log: logPanel(row, detail, period), events: eventsPanel(detail, ask), modes: modesPanel(detail, ask),
  };
}
