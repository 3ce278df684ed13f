"use strict";

const POLL_MILLISECONDS = 1000;
const RATE_POLLS = 5; // an actor's rate is taken over so many
const MOST_FAILURES = 2; // in a row; another program may have the port by then

const token = new URLSearchParams(location.search).get("token");
const part = (id) => document.getElementById(id);
const pause = () => new Promise((resume) => setTimeout(resume, POLL_MILLISECONDS));
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const short = (value) => compact.format(value);
const percent = (digits) => (value) => `${(100 * value).toFixed(digits)}%`;

const FIGURES = [
  ["Steps", "steps", short],
  ["Steps/s", "steps_per_second", short],
  ["Episodes", "episodes", short],
  ["Updates", "updates", short],
  ["Posted", "posted", short],
  ["Gap", "gap", percent(2)],
  ["Recent return", "recent_return", short],
  ["Policy lag", "policy_lag", (value) => value.toFixed(1)],
  ["Replay age", "replay_age", short],
  ["Replay size", "replay_size", short],
  ["Learner busy", "learner_busy", percent(0)],
  ["Actor restarts", "actor_restarts", short],
  ["Learner restarts", "learner_restarts", short],
  ["Seconds", "seconds", (value) => value.toFixed(0)],
];

let ended = false;
let recent = [];
let drawnSteps = 0;

class Refusal extends Error {}

async function ask(route, body) {
  const response = await fetch(route, {
    method: body ? "POST" : "GET",
    headers: token ? { Authorization: `Bearer ${token}` } : {},
    body: body && JSON.stringify(body),
    cache: "no-store",
  });
  const answer = await response.json();
  if (!response.ok) throw new Refusal(answer.detail);
  return answer;
}

// Strings become text nodes, so nothing from the run is ever read as markup.
function make(tag, ...children) {
  const node = document.createElement(tag);
  node.append(...children);
  return node;
}

function say(text) {
  if (part("state").textContent !== text) part("state").textContent = text;
}

function end(how) {
  ended = true;
  say(`${how} The figures below are the last that came; dtd status and dtd report have the final ones.`);
  part("state").className = "warning";
  for (const control of part("controls").elements) control.disabled = true;
}

function showStatus(status) {
  const ready = `${status.workers.length} of ${status.actors} actors ready`;
  say(status.state === "starting" ? "Starting…" : `Running, with ${ready}.`);
  if (!recent.length || recent.at(-1).actors !== status.actors) {
    if (document.activeElement !== part("actors")) part("actors").value = status.actors;
  }
  const known = FIGURES.filter(([, key]) => status[key] != null);
  part("figures").replaceChildren(
    ...known.map(([label, key, spell]) => make("div", make("dt", label), make("dd", spell(status[key])))),
  );
  recent = [...recent.slice(-RATE_POLLS), status];
  part("workers").replaceChildren(...status.workers.map((worker) => workerRow(worker, status.seconds)));
}

function workerRow(worker, seconds) {
  const same = (other) => other.id === worker.id;
  const then = recent.find((status) => status.workers.some(same));
  const rate = (worker.steps - then.workers.find(same).steps) / (seconds - then.seconds);
  const cells = [worker.id, worker.node, worker.pid, worker.epsilon.toPrecision(2), short(worker.steps)];
  return make("tr", ...[...cells, rate >= 0 ? short(rate) : "–"].map((cell) => make("td", cell)));
}

async function showCharts({ steps, charts }) {
  if (steps === drawnSteps) return;
  const figures = charts.map(async ({ title, caption, svg }) => {
    const image = make("img");
    image.alt = title;
    image.src = `data:image/svg+xml;charset=utf-8,${encodeURIComponent(svg)}`;
    await image.decode(); // or the page would jump while they load
    return make("figure", image, make("figcaption", caption));
  });
  part("charts").replaceChildren(...(await Promise.all(figures)));
  part("drawn").textContent = `Drawn at ${steps.toLocaleString("en")} steps.`;
  drawnSteps = steps;
}

async function follow(route, show, onLoss) {
  for (let failures = 0; !ended; await pause()) {
    if (document.hidden) continue;
    try {
      const answer = await ask(route);
      if (!ended) await show(answer);
      failures = 0;
    } catch {
      if (++failures >= MOST_FAILURES && !ended) onLoss();
    }
  }
}

async function command(route, body) {
  part("refusal").hidden = true;
  try {
    return await ask(route, body);
  } catch (error) {
    part("refusal").textContent = error instanceof Refusal ? error.message : "The run did not answer.";
    part("refusal").hidden = false;
    return null;
  }
}

part("controls").addEventListener("submit", (event) => {
  event.preventDefault();
  command("scale", { actors: part("actors").valueAsNumber });
});
part("stop").addEventListener("click", async () => {
  if (await command("stop", {})) end("The run has ended: it was stopped here, and dtd resume goes on with it.");
});
part("actors").disabled = part("scale").disabled = part("actors").max === "0";

follow("status", showStatus, () => end("The run has ended, or can no longer be reached."));
follow("charts", showCharts, () => (part("drawn").textContent = "The charts could not be renewed."));
