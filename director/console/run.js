// One run: its graph with live counts, its stages or steps, its rejects and its log.

import { get, post } from "./api.js";
import { drawGraph } from "./graph.js";
import {
  badge, button, card, count, dataTable, duration, facts, fill, form, head, html, jobLink, linkName, logTable, message,
  moment, once, runBadge, runLink, short, soft, table,
} from "./widgets.js";

const LOG_PAGE = 1000;
const MOST_ROWS = 500;

/** The rows that a job's targets have taken are in them only once it has committed. */
function writtenTitle(run) {
  if (run.kind === "sequence") return "Written";
  if (run.status === "running") return "Written, not yet committed";
  return run.status === "partly_committed" || run.is_in_doubt ? "Written, perhaps not committed" : "Written";
}

/** A long list shows its end, and says so. */
const lastOf = (all, draw) => [all.length > MOST_ROWS && html("p", null, soft(`The last ${MOST_ROWS} of ${count(all.length)}.`)), draw(all.slice(-MOST_ROWS))];

function figures(run) {
  const all = [
    ["Started", moment(run.started_at)],
    ["Duration", duration(run.seconds)],
    ["Read", count(run.rows_read)],
    [writtenTitle(run), count(run.rows_written)],
    ["Rejected", count(run.rejected)],
    run.parent && ["Step", [run.step, " of ", runLink(run.parent)]],
    run.resumes && ["Resumes", runLink(run.resumes)],
    run.schedule && ["Schedule", run.schedule],
    ...Object.entries(run.parameters).map(([name, value]) => [html("code", null, name), value]),
  ];
  const figure = ([topic, value]) => html("div", null, html("dt", null, topic), html("dd", null, value));
  return card(null, html("dl", { class: "figures" }, all.filter(Boolean).map(figure)));
}

function trouble(run) {
  const { message: cause = run.error, help } = run.report?.error ?? {};
  const crash = run.status === "crashed" && `Its process ended without a word${run.is_in_doubt ? ", after it had begun to commit" : ""}.`;
  const lines = [message(cause ?? crash), help && soft(help), ...run.committed.map((what) => message(what))];
  return (cause || crash) && html("section", { class: `card trouble ${run.status}` }, lines.filter(Boolean).map((line) => html("p", null, line)));
}

function resumeForm(run, path) {
  const resume = once(async ({ decision, ...secrets }) => {
    const [verb, step] = decision?.split(" ") ?? [];
    const next = await post("run", { path, parameters: secrets, resume: { run: run.id, ...(step && { [verb]: [step] }) } });
    location.hash = `#/run?id=${next.id}`;
  });
  const unfinished = new Set(run.steps.filter((step) => ["failed", "stopped"].includes(step.status)).map((step) => step.key));
  const options = [...unfinished].flatMap((name) => [
    html("option", { value: `skip ${name}` }, `count ${name} as done`),
    html("option", { value: `redo ${name}` }, `run ${name} even if it has committed`),
  ]);
  return form(
    { class: "row" },
    resume,
    run.withheld.map((name) => html("input", { name, type: "password", required: true, placeholder: name, "aria-label": name })),
    unfinished.size > 0 && html("select", { name: "decision", "aria-label": "How to resume" }, html("option", { value: "" }, "from where it failed"), options),
    html("button", { class: "primary" }, "Resume"),
  );
}

/** `before` is the run as it was at the last look, which gives the rates. */
function ofJob(run, before, chosen, choose) {
  const byName = (own) => new Map(own?.stages?.map((stage) => [stage.name, stage]));
  const [stages, earlier, isRunning] = [byName(run), byName(before), run.status === "running"];
  const ofEdge = ({ from, port }) => {
    const rows = (all) => all.get(from)?.links[port ?? ""];
    const [now, then] = [rows(stages), rows(earlier) ?? 0];
    const rate = isRunning ? (now - then) / (run.seconds - (before?.seconds ?? 0)) : now / run.seconds;
    const showsRate = rate > 0 && (isRunning || run.seconds >= 1);
    return { lines: [port, now != null && short(now), showsRate && `${short(rate)}/s`], isFlowing: isRunning && now > then };
  };
  const ofNode = ({ name, type }) => {
    const { rejected, fraction } = stages.get(name) ?? {};
    const tone = run.report?.error?.stage === name ? "failed" : rejected > 0 && "warnings";
    return { detail: rejected ? `${short(rejected)} rejected` : type, tone, fraction: isRunning && fraction, isChosen: name === chosen };
  };
  const number = (title, key) => [title, (stage) => count(stage[key]), true];
  const columns = [
    ["Stage", (stage) => button(stage.name, () => choose(stage.name), "link")],
    ["Type", (stage) => soft(stage.type)],
    number("In", "rows_in"),
    number("Out", "rows_out"),
    number("Filtered", "filtered"),
    ["Rejected", (stage) => (stage.rejected ? button(count(stage.rejected), () => choose(stage.name), "link") : "0"), true],
    ["Details", (stage) => soft(Object.entries(stage.counts).map(([name, own]) => `${count(own)} ${name.replaceAll("_", " ")}`).join(", "))],
  ];
  const { rejects, rejected } = stages.get(chosen) ?? {};
  return {
    graph: { ofEdge, ofNode },
    opened: rejects && card(`${linkName(chosen, "rejects")}: ${count(rejects.rows.length)} of ${count(rejected)}`, dataTable(rejects)),
    list: card("Stages", table(columns, run.stages ?? [], "No stage has started.")),
  };
}

function ofSequence(run, _before, chosen) {
  const last = new Map(run.steps.map((step) => [step.name, step]));
  const ofNode = ({ name, type }) => {
    const status = last.get(name)?.status ?? (run.status === "running" ? "waiting" : "skipped");
    return { detail: last.has(name) ? `${status} · ${type}` : type, tone: status, isChosen: name === chosen };
  };
  const columns = [
    ["Step", (step) => step.key],
    ["Type", (step) => soft(step.type)],
    ["Status", (step) => [badge(step.status), step.is_restored && soft(" before"), step.attempts > 1 && soft(` attempt ${step.attempts}`)]],
    ["Duration", (step) => step.attempts > 0 && step.status !== "running" && duration(step.seconds), true],
    ["Run", (step) => step.run && runLink(step.run)],
    ["Outcome", (step) => message(step.error ?? step.values.output?.text?.slice(-300))],
  ];
  return { graph: { ofNode }, list: card("Steps", lastOf(run.steps, (steps) => table(columns, steps, "No step has started."))) };
}

export async function run(page, { id }) {
  const [top, body, logged] = [html("div"), html("div"), html("div")];
  const filter = html("input", { type: "search", class: "push", placeholder: "Search", "aria-label": "Search the log", oninput: () => drawLog() });
  const { folder } = await get("schedules", {}, page.signal);
  const looks = [];
  const entries = [];
  let chosen;

  const drawLog = () => {
    const has = (entry) => [entry.text, entry.stage, entry.code].join(" ").toLowerCase().includes(filter.value.toLowerCase());
    fill(logged, lastOf(entries.filter(has), logTable));
  };
  const drawTop = (own) => {
    const path = own.file?.startsWith(`${folder}/`) && own.file.slice(folder.length + 1);
    const stop = async ({ target }) => {
      target.disabled = true;
      await post("stop", { run: id });
    };
    const actions = [own.status === "running" && button("Stop", stop), own.is_resumable && path && !own.parent && resumeForm(own, path)];
    fill(top, head([path ? jobLink(path, own.job) : own.job, soft(` #${own.id}`)], runBadge(own), html("div", { class: "push" }, actions)));
  };
  const drawBody = () => {
    const own = looks.at(-1);
    const choose = (name) => {
      chosen = name;
      drawBody();
      body.querySelector("#opened").scrollIntoView({ block: "nearest" });
    };
    const { graph, opened, list } = (own.kind === "sequence" ? ofSequence : ofJob)(own, looks.length > 1 ? looks[0] : null, chosen, choose);
    const node = own.graph?.nodes.find(({ name }) => name === chosen);
    fill(
      body,
      trouble(own),
      figures(own),
      own.graph && card(null, drawGraph(own.graph, { ...graph, onNode: ({ name }) => choose(name), onEdge: ({ from }) => choose(from) })),
      html("div", { id: "opened" }, opened, node && card(`${node.name} (${node.type})`, facts(node.facts))),
      own.graph && list,
    );
  };

  fill(page.root, top, body, card(null, html("div", { class: "row" }, html("h2", null, "Log"), filter), logged));
  page.repeat(async () => {
    const own = await get("status", { run: id }, page.signal);
    const news = await get("log", { run: id, after: entries.at(-1)?.id }, page.signal);
    if (own.status !== looks.at(-1)?.status) drawTop(own);
    // Rates are taken over a few looks, since the counts are stored only so often.
    looks.splice(0, looks.push(own) - 5);
    drawBody();
    entries.push(...news);
    if (news.length) drawLog();
    return news.length === LOG_PAGE ? 1 : own.status === "running" && 700;
  });
}
