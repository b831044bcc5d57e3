// The parts that pages are made of. Data only ever becomes text nodes and attribute values, never markup.

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function make(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

export const html = (tag, attributes, ...children) => make(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  make(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const FOCUSABLE = "a, button, input, [tabindex]";

/** Replaces the children, and keeps the keyboard's place and the scrolling among them. */
export function fill(parent, ...children) {
  const place = [...parent.querySelectorAll(FOCUSABLE)].indexOf(document.activeElement);
  const scrolled = [...parent.querySelectorAll(".card")].map((own) => own.scrollLeft);
  parent.replaceChildren(...present(children));
  parent.querySelectorAll(".card").forEach((own, at) => (own.scrollLeft = scrolled[at] ?? 0));
  parent.querySelectorAll(FOCUSABLE)[place]?.focus({ preventScroll: true });
  return parent;
}

export const count = (number) => Math.round(number).toLocaleString("en");
export const short = (number) => (number < 1e5 ? count(number) : number.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 }));

export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(seconds < 10 ? 2 : 0)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes} min ${Math.floor(seconds % 60)} s` : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

// Swedish is the locale that spells a time as ISO 8601 does.
export const moment = (text, timeZone) => new Date(text).toLocaleString("sv", { timeZone });

export const soft = (...children) => html("span", { class: "soft" }, children);
export const message = (text) => html("span", { class: "message" }, text);
export const empty = (text) => html("p", { class: "empty" }, text);
export const statusInWords = (status) => status.replace("_", " ");
export const badge = (status, words = statusInWords(status)) => html("span", { class: `badge ${status}` }, words);
export const card = (title, ...children) => html("section", { class: "card" }, title && html("h2", null, title), children);
export const head = (title, ...children) => html("div", { class: "head" }, html("h1", null, title), children);
export const button = (words, onclick, kind) => html("button", { type: "button", class: kind, onclick }, words);
export const runLink = (id, words = `#${id}`) => html("a", { href: `#/run?id=${id}` }, words);
export const jobLink = (path, words = path) => html("a", { href: `#/job?${new URLSearchParams({ path })}` }, words);
export const runBadge = (run) => (run.status === "committed" && run.warnings ? badge("warnings") : badge(run.status));
export const linkName = (stage, port) => (port ? `${stage}.${port}` : stage);

export function form(attributes, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    return submit(Object.fromEntries(new FormData(event.target)));
  };
  return html("form", { ...attributes, onsubmit }, children);
}

/** An action that further clicks do not repeat, unless it has failed. */
export function once(action) {
  let isTaken = false;
  return async (...given) => {
    if (isTaken) return;
    isTaken = true;
    try {
      await action(...given);
    } catch (error) {
      isTaken = false;
      throw error;
    }
  };
}

export function choice(words, name, options, chosen, onchange, spell = (own) => own) {
  const option = (own) => html("option", { value: own, selected: own === chosen }, spell(own) || "any");
  return html("label", null, words, html("select", { name, onchange }, options.map(option)));
}

/** Each column is its title, what a row shows there, and whether that is a number. */
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const line = (tag, content) =>
    html("tr", null, columns.map((column) => html(tag, { class: column[2] && "number" }, content(column))));
  const body = rows.map((row) => line("td", ([, cell]) => cell(row)));
  return html("table", null, html("thead", null, line("th", ([title]) => title)), html("tbody", null, body));
}

export const dataTable = ({ columns, rows }) =>
  table(columns.map((name, at) => [name, (row) => row[at] ?? soft("null")]), rows, "There are no rows.");

export const facts = (pairs) =>
  html("dl", { class: "facts" }, pairs.map(([topic, fact]) => [html("dt", null, topic), html("dd", null, fact)]));

export const runTable = (runs) =>
  table(
    [
      ["Run", (run) => runLink(run.id)],
      ["Job", (run) => [run.job, run.parent && soft(" in ", runLink(run.parent))]],
      ["Status", runBadge],
      ["Started", (run) => moment(run.started_at)],
      ["Duration", (run) => duration(run.seconds), true],
      ["Read", (run) => count(run.rows_read), true],
      ["Written", (run) => count(run.rows_written), true],
      ["Rejected", (run) => count(run.rejected), true],
    ],
    runs,
    "There are no runs.",
  );

export const logTable = (entries, withRuns) =>
  table(
    [
      withRuns && ["Run", (entry) => runLink(entry.run, `#${entry.run} ${entry.job}`)],
      ["Time", (entry) => soft(moment(entry.at))],
      ["Level", (entry) => badge(entry.level)],
      ["Where", (entry) => entry.stage],
      ["Message", (entry) => [message(entry.text), entry.code && soft(` [${entry.code}]`)]],
    ].filter(Boolean),
    entries,
    "No entry matches.",
  );
