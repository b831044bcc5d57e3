// One job or sequence: running it, its history, its editor and its lineage.

import { get, post, query } from "./api.js";
import { drawChart } from "./chart.js";
import { makeEditor } from "./editor.js";
import { drawGraph } from "./graph.js";
import { drawLineage } from "./lineage.js";
import { live } from "./lists.js";
import {
  badge, button, card, choice, dataTable, duration, empty, facts, fill, form, head, html, linkName, message, once, runTable, short,
  soft,
} from "./widgets.js";

const TYPING_PAUSE = 450;

// By path, so that a look at another page loses neither.
const drafts = new Map();
const entered = new Map();
addEventListener("beforeunload", (event) => drafts.size && event.preventDefault());

function diagnostics({ diagnostics }, goTo) {
  const line = ({ level, stage, message: text, help, range }) => {
    const place = stage && (range && goTo ? button(stage, () => goTo(range), "link") : stage);
    return html("p", null, badge(level), " ", place, place && ": ", message(text), help && soft(` — ${help}`));
  };
  return diagnostics.length ? diagnostics.map(line) : html("p", null, badge("ok"), " No mistake found.");
}

function parameterFields({ path, file }, onchange) {
  const values = entered.get(path);
  return Object.entries(file.parameters).map(([name, own]) => {
    const oninput = ({ target }) => (target.value ? (values[name] = target.value) : delete values[name]);
    const type = own.secret ? "password" : "text";
    const field = html("input", { name, type, value: values[name], placeholder: own.default ?? own.type, required: own.default == null, oninput, onchange });
    return html("label", null, name, field);
  });
}

async function overview(job) {
  const { page, path, file } = job;
  const [found, picture, opened] = [html("div", { class: "diagnostics", role: "status" }), html("div"), html("div")];
  const validate = async () => {
    fill(found, html("p", null, soft("Checking…")));
    const inspection = await job.inspect();
    const onNode = (node) => fill(opened, card(`${node.name} (${node.type})`, facts(node.facts)));
    fill(found, diagnostics(inspection));
    fill(picture, inspection.graph && card(null, drawGraph(inspection.graph, { onNode })));
  };
  const start = once(async () => {
    const run = await post("run", { path, parameters: entered.get(path) });
    location.hash = `#/run?id=${run.id}`;
  });
  const history = (runs) => [
    html(
      "div",
      { class: "pair" },
      card("Duration", drawChart(runs, (run) => run.seconds, duration)),
      card("Rows written", drawChart(runs, (run) => run.rows_written, short)),
    ),
    card("Runs", runTable(runs.slice(0, 20))),
  ];
  const controls = form({ class: "row" }, start, parameterFields(job), html("button", { class: "primary" }, "Run"), button("Validate", validate));
  const unsaved = drafts.has(path) && html("p", null, badge("warning"), " The editor has changes that are not saved.");
  page.root.append(card(null, controls, html("p"), unsaved || "", found), picture, opened, live(page, "runs", { file: file.file, limit: 60 }, history));
  await validate();
}

async function editor(job) {
  const { page, path } = job;
  const [found, picture, rows] = [html("section", { class: "card diagnostics", role: "status" }), card(null), html("div")];
  const links = html("div");
  let known = { graph: null, columns: [] };
  let { revision, text } = drafts.get(path) ?? job.file;
  let checking = new AbortController();
  let timer;

  const preview = async (link) => {
    fill(rows, card(link, empty("Reading…")));
    const inspection = await job.inspect({ text: area.text(), preview: link });
    fill(rows, card(link, inspection.preview ? dataTable(inspection.preview) : diagnostics(inspection)));
  };
  const check = async () => {
    checking.abort();
    checking = new AbortController();
    const inspection = await job.inspect({ text: area.text() }, AbortSignal.any([checking.signal, page.signal]));
    const [fault] = inspection.diagnostics.filter(({ level }) => level === "error");
    // What was last known stays while the text is between two right states.
    known = { graph: inspection.graph ?? known.graph, columns: [...inspection.columns, ...(fault ? known.columns.slice(0, 5000) : [])] };
    area.mark(fault?.range);
    fill(found, diagnostics(inspection, area.select));
    if (!known.graph) return;
    const ports = known.columns.filter((own) => !own.is_written).map((own) => linkName(own.stage, own.port));
    const names = [...new Set(ports)];
    const onNode = ({ name }) => names.includes(name) && preview(name);
    const onEdge = names.length > 0 && (({ from, port }) => preview(linkName(from, port)));
    fill(picture, drawGraph(known.graph, { downwards: true, onNode, onEdge, ofNode: ({ name }) => ({ tone: name === fault?.stage && "failed" }) }));
    const chooser = [choice("Link", "link", names, links.querySelector("select")?.value), html("button", null, "Preview")];
    fill(links, names.length > 0 && card(null, form({ class: "row" }, ({ link }) => preview(link), chooser)));
  };
  const columnsOf = (stage) => {
    const inputs = known.graph?.edges.filter((edge) => edge.to === stage && !edge.is_reference) ?? [];
    return inputs.flatMap(({ from, port }) => known.columns.find((own) => own.stage === from && own.port === port)?.columns ?? []);
  };
  const save = async () => {
    const sent = area.text();
    ({ revision } = await post("save", { path, revision, text: job.file.text.includes("\r\n") ? sent.replaceAll("\n", "\r\n") : sent }));
    if (sent === area.text()) drafts.delete(path);
    else drafts.get(path).revision = revision;
    showState();
  };
  const showState = () => {
    saveButton.disabled = !drafts.has(path);
    fill(state, !revision ? "It has a password, which is not shown, so it cannot be saved from here." : drafts.has(path) ? "Not saved" : "Saved");
  };
  const onChange = () => {
    drafts.set(path, { revision, text: area.text() });
    showState();
    checking.abort();
    clearTimeout(timer);
    timer = setTimeout(check, TYPING_PAUSE);
  };

  const area = makeEditor({ text, isReadOnly: !revision, onChange, onSave: save, columnsOf });
  const [saveButton, state] = [button("Save", save, "primary"), soft()];
  const fields = parameterFields(job, check);
  page.root.querySelector(".head").append(state, saveButton);
  page.root.append(html("div", { class: "pair" }, html("div", null, area.element, found), html("div", null, links, rows, picture, fields.length > 0 && card("Parameters", html("div", { class: "row" }, fields)))));
  showState();
  await check();
}

async function lineage(job) {
  const inspection = await job.inspect();
  const isWhole = inspection.columns.some((own) => own.is_written);
  const why = inspection.diagnostics.length ? diagnostics(inspection) : empty("Only a job with a target has a lineage.");
  job.page.root.append(isWhole ? drawLineage(inspection.columns) : card(null, html("div", { class: "diagnostics" }, why)));
}

const TABS = { overview, editor, lineage };

export async function job(page, { path, tab }) {
  const file = await get("file", { path }, page.signal);
  if (!entered.has(path)) {
    const [last] = await get("runs", { file: file.file, limit: 1 }, page.signal);
    const isNeeded = ([name]) => file.parameters[name]?.default === null && !last.withheld.includes(name);
    entered.set(path, Object.fromEntries(Object.entries(last?.parameters ?? {}).filter(isNeeded)));
  }
  const shown = Object.hasOwn(TABS, tab) ? tab : "overview";
  const link = (name) => html("a", { href: `#/job?${query({ path, tab: name })}`, "aria-current": name === shown && "page" }, name[0].toUpperCase() + name.slice(1));
  fill(page.root, head(path, html("nav", { "aria-label": "Views" }, Object.keys(TABS).map(link))));
  const inspect = (fields, signal = page.signal) => post("inspect", { path, parameters: entered.get(path), ...fields }, signal);
  await TABS[shown]({ page, path, file, inspect });
}
