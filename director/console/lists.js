// The pages that list jobs, runs, schedules and the log.

import { get, post, query } from "./api.js";
import {
  badge, card, choice, count, duration, fill, form, head, html, jobLink, logTable, message, moment, runBadge, runLink,
  runTable, soft, statusInWords, table,
} from "./widgets.js";

const PAGE = 50;
const MOST_ENTRIES = 300;
const STATUSES = ["", "running", "committed", "failed", "partly_committed", "refused", "stopped", "crashed"];
const NEW_JOB = `stages:
  rows: {type: generate, rows: 3, columns: {id: "@INROWNUM"}}
  out: {type: write_file, input: rows, path: out.csv}
`;

const go = (page) => (fields) => (location.hash = `#/${page}?${query(fields)}`);
const submitForm = (event) => event.target.form.requestSubmit();

/** A part of the page that is drawn again whenever the route's answer has changed. */
export function live(page, route, fields, draw) {
  const part = html("div");
  let last;
  page.repeat(async () => {
    const answer = await get(route, fields, page.signal);
    const text = JSON.stringify(answer);
    if (text !== last) fill(part, draw(answer));
    last = text;
    return 2000;
  });
  return part;
}

export function jobs(page) {
  const ofLast = (show) => ({ runs: [last] }) => last && show(last);
  const mark = (run) => html("a", { class: run.status, href: `#/run?id=${run.id}`, title: `#${run.id} ${run.status}`, tabindex: -1 });
  const columns = [
    ["Job", (job) => jobLink(job.path)],
    ["Kind", (job) => soft(job.kind)],
    ["Last run", ({ runs: [last] }) => (last ? runLink(last.id, runBadge(last)) : soft("never"))],
    ["Started", ofLast((run) => moment(run.started_at))],
    ["Duration", ofLast((run) => duration(run.seconds)), true],
    ["Written", ofLast((run) => count(run.rows_written)), true],
    ["Recent runs", (job) => html("span", { class: "strip" }, job.runs.toReversed().map(mark))],
  ];
  const create = async ({ name }) => {
    const path = /\.ya?ml$/.test(name) ? name : `${name}.yaml`;
    await post("save", { path, text: NEW_JOB });
    go("job")({ path, tab: "editor" });
  };
  const name = html("input", { name: "name", required: true, placeholder: "name.yaml", "aria-label": "The new job's file" });
  fill(
    page.root,
    head("Jobs", form({ class: "row push" }, create, name, html("button", null, "New job"))),
    live(page, "jobs", {}, (all) => card(null, table(columns, all, "This folder has no job yet."))),
  );
}

export function runs(page, { job = "", status = "", before }) {
  const older = (all) => all.length === PAGE && html("a", { href: `#/runs?${query({ job, status, before: all.at(-1).id })}` }, "Older runs");
  const name = html("label", null, "Job", html("input", { name: "job", value: job, type: "search" }));
  fill(
    page.root,
    head("Runs", form({ class: "row push" }, go("runs"), name, choice("Status", "status", STATUSES, status, submitForm, statusInWords))),
    live(page, "runs", { job, status, before, limit: PAGE }, (all) => [card(null, runTable(all)), older(all)]),
  );
}

export function schedules(page) {
  const columns = [
    ["Schedule", (own) => own.name],
    ["Job", (own) => jobLink(own.path)],
    ["When", (own) => [html("code", null, own.cron), " ", soft(own.in_words)]],
    ["Next", (own) => (own.next ? [moment(own.next, own.time_zone), " ", soft(own.time_zone)] : badge("skipped", "paused"))],
    ["Last run", ({ last_run: last }) => (last ? [runLink(last.id, runBadge(last)), " ", moment(last.started_at)] : soft("never"))],
  ];
  const draw = ({ schedules, troubles }) => [
    troubles.map((text) => html("section", { class: "card trouble error" }, message(text))),
    card(null, table(columns, schedules, "Nothing is scheduled. Schedules stand in schedules.yaml, in the server's folder.")),
  ];
  fill(page.root, head("Schedules"), live(page, "schedules", {}, draw));
}

export async function log(page, { search = "", level = "" }) {
  const field = html("input", { name: "search", value: search, type: "search" });
  const filters = [html("label", null, "Text or code", field), choice("At least", "level", ["", "warning", "error"], level, submitForm)];
  fill(page.root, head("Log", form({ class: "row push" }, go("log"), filters)));
  field.focus();
  const entries = await get("log", { search, level }, page.signal);
  const cut = entries.length > MOST_ENTRIES && html("p", null, soft(`These are the newest ${MOST_ENTRIES} that match.`));
  page.root.append(card(null, cut, logTable(entries.toReversed().slice(0, MOST_ENTRIES), true)));
}
