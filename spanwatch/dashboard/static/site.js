// One site's page. `detail` holds its latest message on each topic, or null.
import { matrixChart, spectrumChart } from "./charts.js";
import { MARKS, badge, badges, figures, h, menu, named, note, panel, problem, problemsOf, standing, table, undelivered } from "./elements.js";
import { age, count, digits, duration, fixed, percent, seconds, small, utc } from "./formats.js";
import { pastPanels } from "./past.js";
import { overviewAddress } from "./place.js";

const YEAR_S = 365.25 * 86400;

const years = (value) => (value >= 1000 ? "over 1000" : digits(value, 2));
const nodeName = (name) => name || "main";
const counted = (counts) => Object.entries(counts).filter(([, times]) => times)
  .map(([kind, times]) => `${kind.replaceAll("_", " ")} ${times}`).join(" · ");

/** A stale site's figures are never shown without their date. */
const dated = (row, message) => row.stale && message
  && h("p", { class: "dated" }, `Not current: as last heard, for ${message.time ? utc(seconds(message.time)) : "an unknown time"}.`);

function summary(row, { detail: { verdict }, now_s }) {
  const problems = problemsOf(row);
  return h("section", { id: "summary", "data-state": standing(row) },
    h("header", null, h("h1", null, row.site), badges(row), h("span", { class: "faint" }, age(row, now_s))),
    h("div", { id: "problems" }, problems.length ? problems.map(problem) : h("p", null, "Every check has passed. Nothing needs to be done.")),
    verdict?.first_sample != null && [
      h("h3", null, `${row.stale ? "The last" : "The latest"} window${row.time_s ? `, ${utc(row.time_s)}` : ""}`),
      figures({
        "Reliability index β / target": `${fixed(verdict.beta, 2)} / ${row.target_beta ?? "–"}`,
        "Probability of failure": small(verdict.pf),
        "Load / resistance (dcr)": fixed(verdict.dcr, 2),
        "Good samples": percent(verdict.coverage),
        Assessed: verdict.assessed.join(", ") || "nothing",
      }),
    ]);
}

/** The alarm may be newer than the verdict, so a member's state follows the site's problems. */
function memberRow(row, name, member) {
  const causes = row.problems.filter(({ level, what }) => level === "unsafe" && what.startsWith(`${name}: `));
  const state = causes.length ? "unsafe" : member.state === "unsafe" ? row.last_state : member.state;
  return { ...member, name, state, causes, peak: Math.max(0, ...causes.map(({ dcr }) => dcr ?? 0)) };
}

function members(row, { verdict }) {
  const rank = ({ state }) => Object.keys(MARKS).indexOf(state);
  const rows = Object.entries(verdict?.members ?? {}).map(([name, member]) => memberRow(row, name, member))
    .sort((a, b) => rank(a) - rank(b) || b.peak - a.peak || (a.beta ?? 0) - (b.beta ?? 0) || b.dcr - a.dcr);
  if (!rows.length) return note(verdict ? "This site has no member." : "No verdict has arrived.");
  const causeOf = ({ name, causes }) => causes.map(({ what, size }) => `${what.slice(name.length + 2)}. ${size ?? ""}`).join(" ");
  return [
    dated(row, verdict),
    table(rows, ({ name }) => name, {
      Member: ({ name }) => h("b", null, name),
      State: ({ state }) => (row.stale ? badge("stale", `was ${state}`) : badge(state)),
      Cause: rows.some(({ causes }) => causes.length) && ((each) => causeOf(each) || null),
      β: ({ beta }) => fixed(beta, 2),
      dcr: ({ dcr }) => fixed(dcr, 2),
      "Stress / resistance (MPa)": (each) => `${fixed(each.peak_stress_mpa, 0)} / ${fixed(each.capacity_mpa, 0)}`,
      "Strength is limited by": ({ governs }) => governs,
      "Deflection (mm)": rows.some((each) => each.deflection_mm != null) && ((each) => fixed(each.deflection_mm, 1)),
    }),
    note("The figures are the latest window's. dcr is the load over the design resistance, so above 1 is an overload. "
      + "β is the reliability index: the higher it is, the less likely a failure."),
  ];
}

function damageAndNovelty(row, { verdict }) {
  const { damage, novelty } = verdict ?? {};
  return [
    dated(row, verdict),
    damage ? [
      figures({ "Damage class": damage.class, Confidence: percent(damage.confidence), Confirmed: damage.confirmed ? "yes" : "not yet" }),
      note(`${damage.class} is ${damage.index ? "one of the damaged states" : "the healthy state"} that this structure's classifier `
        + `has learned${damage.simulation_trained ? " from a simulation" : ""}. Only a confirmed class changes the site's state.`),
    ] : note("No damage class. It takes a bundle trained for this structure, and some minutes of signal."),
    novelty ? figures({ "Novelty (healthy is under 1)": fixed(novelty.score, 2), "Behaviour has changed": novelty.changed ? "yes" : "no" })
      : note("No novelty score. It takes a baseline of healthy recordings."),
  ];
}

/** `goodS` leaves out the time for which a gauge was stuck, which would lengthen the life. */
function lifeLeft({ miner, prior_miner, outlook }, goodS, growth) {
  const interval = outlook?.fatigue_life_years;
  if (miner == null) return null;
  if (miner >= 1) return "0";
  if (interval) return `${years(interval.estimate)} (${years(interval.low)} to ${interval.high == null ? "∞" : years(interval.high)})`;
  const gained = miner - (prior_miner ?? 0);
  if (!(gained > 0)) return "no further damage counted";
  const steady = ((1 - miner) / gained) * (goodS / YEAR_S);
  return `${years(growth ? Math.log1p(growth * steady) / Math.log1p(growth) : steady)} (rough)`;
}

function fatigueLife(row, { fatigue, outlook, config }) {
  const rows = Object.entries(fatigue?.members ?? {}).map(([name, member]) => ({ ...member, name, outlook: outlook?.members[name] }))
    .sort((a, b) => b.miner - a.miner);
  if (!rows.length) return note("No fatigue count has arrived.");
  const since = fatigue.counted_since ? ` since ${utc(seconds(fatigue.counted_since))}` : "";
  const growth = config?.growth_per_year;
  const isSampled = Object.values(config?.members ?? {}).some((each) => each.events_per_day);
  const isNew = rows.some((each) => each.detail && each.prior_miner == null);
  return [
    dated(row, fatigue),
    table(rows, ({ name }) => name, {
      Member: ({ name }) => h("b", null, name),
      "Life used": ({ miner }) => (miner > 0 && miner < 1e-4 ? "under 0.01 %" : percent(miner)),
      "Life left (years)": (each) => lifeLeft(each, fatigue.good_s?.[each.name] ?? fatigue.counted_s, growth),
      Detail: ({ detail }) => detail,
      Cycles: ({ cycles }) => cycles.toLocaleString("en"),
      "β under the year's heaviest load": rows.some((each) => each.outlook?.beta) && (({ outlook: each }) =>
        each?.beta && `${fixed(each.beta.estimate, 2)}${each.reference_years === 1 ? "" : ` (${count(each.reference_years, "year")})`}`),
    }),
    note(`From ${duration(fatigue.counted_s)} counted${since}, ${isSampled ? "at the site's events_per_day, " : ""}`
      + `if the loading ${growth ? `grows by ${percent(growth)} a year` : "stays the same"}. Figures in brackets are a 90 % interval, `
      + `which takes ${isSampled ? "two events" : "two weeks"}.${isNew ? " Damage from before then is not included." : ""}`),
  ];
}

function nodes(row, { config, stats }) {
  const stateOf = (health) => {
    if (row.stale || !health) return badge("stale", "not known");
    if (health.silent) return badge("unknown", "silent");
    return health.faults.length ? badge("warning", "faults") : badge("safe", "sending");
  };
  const rows = Object.entries(config.nodes).map(([name, node]) => ({ ...node, name, health: stats?.nodes[name] }))
    .sort((a, b) => Boolean(b.health?.silent) - Boolean(a.health?.silent));
  return [dated(row, stats), table(rows, ({ name }) => name, {
    Node: ({ name }) => h("b", null, nodeName(name)),
    Health: ({ health }) => stateOf(health),
    "Last sample": ({ health }) => utc(seconds(health?.last_sample_time)),
    "Good samples": ({ health }) => percent(health?.coverage),
    Link: ({ link, rate_hz }) => [link, `${digits(rate_hz)} Hz`].filter(Boolean).join(", "),
    Channels: ({ name }) => Object.keys(config.channels).filter((each) => config.channels[each].node === name).join(", "),
    Faults: ({ health }) => health && ([...health.faults, counted(health.counts)].filter(Boolean).join(" · ") || "none"),
  })];
}

function device(row, { stats, config }) {
  if (!stats) return note("No figures have arrived from the device.");
  const remarks = [
    ...Object.values(stats.faults), !stats.clock_trusted && "The device's clock is not synchronised.",
    stats.uncompiled_kernels.length && `Not compiled, and so slow: ${stats.uncompiled_kernels.join(", ")}`,
  ];
  return [
    dated(row, stats),
    figures({
      "Latency p50": fixed(stats.latency_ms.p50, 2, " ms"), "Latency p99": fixed(stats.latency_ms.p99, 2, " ms"),
      "Mean throughput": fixed(stats.windows / (stats.uptime_s || 1), 2, " windows/s"), Memory: fixed(stats.rss_mb, 0, " MiB"),
      Models: fixed(1024 * stats.model_mb, 0, " KiB"), CPU: fixed(stats.cpu_percent, 1, " %"),
      Temperature: fixed(stats.soc_temperature_degc, 0, " °C"), "Running for": duration(stats.uptime_s),
      "Unsent verdicts": stats.outbox, Gateway: config?.gateway,
    }),
    remarks.filter(Boolean).map((remark) => h("p", null, remark)),
    counted(stats.counts) && note(`Counts: ${counted(stats.counts)}`),
  ];
}

function spectrumPanel(row, { spectrum, config }) {
  const curves = (spectrum ? [spectrum, ...Object.values(spectrum.nodes ?? {})] : []).flatMap(({ frequency_hz, channels }) =>
    Object.entries(channels).filter(([, density]) => density?.some((power) => power > 0))
      .map(([name, density]) => ({ name, density, frequency_hz, unit: config?.channels[name]?.unit ?? "unit" })));
  const [unit, control] = menu("unit", "Channels, by unit", named([...new Set(curves.map((each) => each.unit))]));
  return panel("spectrum", "Spectrum", control, dated(row, spectrum),
    curves.length ? spectrumChart(curves.filter((each) => each.unit === unit), unit) : note("No spectrum has arrived."));
}

function matrixPanel(row, { fatigue }) {
  const [name, control] = menu("member", "Member", named(Object.keys(fatigue?.members ?? {})));
  const member = fatigue?.members[name];
  return panel("matrix", "Stress cycles (rainflow matrix)", control, dated(row, fatigue),
    member?.matrix.some((counts) => counts.some(Boolean)) ? matrixChart(name, member) : note("No closed cycle has been reported."));
}

export function sitePage(row, view) {
  const { detail } = view;
  const past = pastPanels(row, view);
  document.title = `${row.site}: ${standing(row)} · Spanwatch`;
  return h("div", { id: "site", key: row.site },
    h("a", { id: "back", class: "back", href: overviewAddress() }, "← All sites"),
    summary(row, view),
    undelivered(view.deliveries),
    h("div", { class: "panels" },
      panel("members", "Members, weakest first", null, members(row, detail)),
      past.period, past.trend, past.beta, past.log, past.events,
      panel("fatigue", "Fatigue life", null, fatigueLife(row, detail)),
      panel("damage", "Damage and novelty", null, damageAndNovelty(row, detail)),
      past.modes, spectrumPanel(row, detail), matrixPanel(row, detail),
      Object.keys(detail.config?.nodes ?? {}).length > 0 && panel("nodes", "Nodes", null, nodes(row, detail)),
      panel("device", "Device", null, device(row, detail))));
}
