import { h, svg } from "./dom.js";
import { language, t } from "./words.js";

export const ranges = {
  "1h": { title: "Last hour", minutes: 1 },
  "24h": { title: "Last 24 hours", minutes: 30 },
  "168h": { title: "Last 7 days", minutes: 180 },
  "720h": { title: "Last 30 days", minutes: 720 },
};

const verdicts = ["allow", "rewrite", "ask", "deny"];
const sum = (totals) => totals.reduce((n, total) => n + total.n, 0);

// chart stacks the verdicts of each span of time.
export function chart(totals, since) {
  const span = ranges[since].minutes * 60_000;
  const count = (parseInt(since) * 3_600_000) / span + 1;
  const last = Math.max(Math.floor(Date.now() / span), ...totals.map((total) => Date.parse(total.start) / span));
  const columns = Array.from({ length: count }, (_, i) => {
    const start = (last - count + 1 + i) * span;
    return { start, totals: totals.filter((total) => Date.parse(total.start) === start) };
  });
  const top = Math.max(1, ...columns.map((column) => sum(column.totals)));
  const label = (start) => new Date(start).toLocaleString(language(), { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", hourCycle: "h23" });
  const of = (list, verdict) => sum(list.filter((total) => total.verdict === verdict));
  const bars = columns.map((column, x) => {
    let y = top;
    return verdicts.map((verdict) => {
      const n = of(column.totals, verdict);
      y -= n;
      return n > 0 && svg("rect", { x: x + 0.12, y, width: 0.76, height: n, "data-word": verdict }, svg("title", {}, `${label(column.start)} ${t(verdict)} ${n}`));
    });
  });
  return h("figure.chart",
    h("figcaption", verdicts.map((v) => h("span", { "data-word": v }, h("strong", of(totals, v).toLocaleString(language())), t(v)))),
    h("div.axis", top.toLocaleString(language())),
    svg("svg", { viewBox: `0 0 ${count} ${top}`, preserveAspectRatio: "none", role: "img", "aria-label": t("Verdicts over time") }, bars),
    h("div.axis", [0, count >> 1, count - 1].map((i) => h("span", label(columns[i].start)))));
}
