// Checking the result: the invitation, the progress and the figures.

import { byId, counted, element, enable, number, setText } from "./dom.js";
import { edit } from "./edits.js";
import { inTurn, listed } from "./selection.js";
import { NONE_OF_THESE, onChange, store, update } from "./store.js";
import { browse } from "./sync.js";

let drawnFrom = null;

const share = (value, round = Math.round) => `${round(100 * value)}%`;

function draw() {
  const { check, hadCheck, ready, progress } = store.server;
  if (store.step !== "check") return;
  const left = progress.waiting + progress.provisional;
  byId("check-start").hidden = Boolean(check);
  byId("figures").hidden = !check;
  enable(byId("draw-sample"), ready && !left && !progress.learning);
  const obstacle = !ready ? "There are no labels to check yet. Teach it a few pictures first." : left ? `It can start once the last ${counted(left, "image")} have their final labels.` : "";
  setText(byId("check-note"), obstacle || (hadCheck ? "The labels have changed since the last check, so its figures no longer hold." : ""));
  if (!check) return;
  setText(byId("checking-left"), `${number(check.size - check.open)} of ${number(check.size)} checked`);
  byId("to-figures").hidden = check.open > 0;
  byId("check-more").hidden = check.size >= check.images;
  byId("download-counts").hidden = byId("figure-parts").hidden = !check.result;
  if (!check.result) setText(byId("figures-basis"), "Too many images were skipped to give any figures.");
  else if (drawnFrom !== JSON.stringify(check.result)) drawFigures(check.result);
  drawnFrom = JSON.stringify(check.result);
}

function drawFigures({ accuracy, counts, accept, images, checked, skipped, more_checks: more }) {
  const advice = more ? ` About ${number(more)} more checks would halve the ranges.` : "";
  const skips = skipped ? ` The ${number(skipped)} that you skipped widen them.` : "";
  setText(byId("figures-basis"), `From ${number(checked)} checks among ${counted(images, "image")}. Each range holds the truth 19 times in 20.${skips}${advice}`);
  setText(byId("accuracy"), share(accuracy.value));
  setText(byId("accuracy-text"), `of the labels are right: between ${share(accuracy.low, Math.floor)} and ${share(accuracy.high, Math.ceil)}.`);
  const isShown = accept.threshold !== null;
  setText(byId("accept"), isShown ? number(accept.count) : "None yet");
  const sureness = isShown && `${Math.ceil(1000 * accept.threshold) / 10}%`;
  setText(byId("accept-text"), isShown ? `labels can be accepted unseen. They are ${sureness} sure or more, and at least ${share(accept.rate)} of them are right.` : `These checks cannot show that any group of labels is ${share(accept.rate)} right.`);
  const rows = Object.entries(counts).sort(([, one], [, other]) => other.value - one.value);
  const most = Math.max(1, ...rows.map(([, { high }]) => high));
  byId("counts").replaceChildren(...rows.map(([name, count]) => countRow(name, count, most)));
}

function countRow(name, { value, low, high }, most) {
  const bar = element("div", { className: "range" });
  for (const [key, each] of Object.entries({ value, low, high })) bar.style.setProperty(`--${key}`, `${(100 * each) / most}%`);
  const cells = [number(value), `${number(low)} to ${number(high)}`, bar].map((content) => element("td", {}, content));
  return element("tr", {}, element("th", { scope: "row" }, name === NONE_OF_THESE ? "None of these" : name), ...cells);
}

byId("draw-sample").onclick = byId("check-more").onclick = () => edit("check/draw", {}, { onDone: browse });
byId("learn-from-check").onclick = () =>
  inTurn(async () => {
    const answered = (await listed()).filter(({ status }) => status === "confirmed");
    edit("label", { answers: Object.fromEntries(answered.map(({ id, label }) => [id, label])) });
  });
byId("to-sample").onclick = () => update({ showsSample: true });
byId("to-figures").onclick = () => update({ showsSample: false });
onChange(draw);
