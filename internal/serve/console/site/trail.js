import { get, live } from "./api.js";
import { chart, ranges } from "./chart.js";
import { attempt, badge, clock, empty, facts, form, h, heading, json, marked, plain, put, select, sessionLink, who } from "./dom.js";
import { t } from "./words.js";

const pageSize = 100;
// These are recorded as allowed, but are no actions.
const events = ["session", "token", "policy", "kill"];

function details(r) {
  const story = r.about ?? r.id;
  return h("div.stack.more",
    facts({
      Target: h("span.mono", marked(plain(r.target))),
      Who: (r.agent || r.role || r.user) && who(r),
      Why: plain(r.reason),
      Rule: plain(r.rule),
      Session: sessionLink(r.session),
      Task: plain(r.task),
      Approvers: plain(r.approvers?.join(", ")),
      Count: r.count && String(r.count),
      Record: h("a.mono", { href: "#/audit?" + new URLSearchParams({ text: story, since: "720h" }) }, r.id),
    }),
    [r.args, r.touches, r.detail].filter(Boolean).map(json));
}

function record(r, brief) {
  const isEvent = !r.verdict || (events.includes(r.kind) && r.verdict === "allow");
  const node = h("details.record", { ontoggle: () => node.children.length > 1 || node.append(details(r)) },
    h("summary", clock(r.time), badge(isEvent ? r.kind : r.verdict),
      h("span.what.clip", r.kind === "alert" ? plain(r.reason) : [h("span.mono", !isEvent && h("span.muted", r.kind + " "), plain(r.target)),
        h("span.muted", " " + (brief && r.args ? plain(JSON.stringify(r.args)) : plain(r.reason)))]),
      !brief && h("span.who.muted.clip", who(r))));
  return node;
}

export const records = (list, { brief }) => h("div.records", list.map((r) => record(r, brief)));

// feed shows the records that filter selects. New ones join at the top, and older ones on request.
export function feed(signal, filter, nothing, brief = false) {
  const rows = h("div.records");
  const foot = h("div.foot");
  let newest = 0, oldest = 0;
  function addOlder(page) {
    rows.append(...page.map((r) => record(r, brief)));
    oldest = page.at(-1)?.seq;
    const onclick = () => attempt(foot, async () => addOlder(await get("records", { ...filter, limit: pageSize, before: oldest })));
    put(foot, page.length === pageSize && h("button", { onclick }, t("Show older")), !rows.hasChildNodes() && empty(nothing));
  }
  // Going by the head spares each round the records that the filter has already passed over.
  async function load() {
    const head = (await get("records", { limit: 1 }))[0]?.seq ?? 0;
    return { head, page: await get("records", { ...filter, limit: pageSize, after: newest, before: head + 1 }) };
  }
  live(signal, 3, load, ({ head, page }) => {
    if (!rows.hasChildNodes() || page.length === pageSize) { // a full page may not reach back to what is shown
      put(rows);
      addOlder(page);
    } else {
      rows.prepend(...page.map((r) => record(r, brief)));
    }
    newest = head;
  });
  return h("div.card.feed", rows, foot);
}

// counter loads the chart's totals. After the first time, it counts only the last two spans again.
function counter(since, filter) {
  const span = ranges[since].minutes * 60_000;
  let totals = [];
  const start = (total) => Date.parse(total.start);
  return async () => {
    const from = totals.length ? start(totals.at(-1)) - span : 0, first = Date.now() - parseInt(since) * 3_600_000;
    const kept = from > first ? totals.filter((total) => start(total) < from && start(total) + span > first) : [];
    const fresh = await get("records/counts", { ...filter, since: from > first ? new Date(from).toISOString() : since, span: span + "ms" });
    return (totals = [...kept, ...fresh]);
  };
}

export function audit({ signal, query }) {
  const { text, agent, verdict } = query;
  const since = Object.hasOwn(ranges, query.since) ? query.since : "24h";
  const search = (values) => {
    location.hash = "#/audit?" + new URLSearchParams(Object.entries(values).filter(([, value]) => value.trim()).map(([k, v]) => [k, v.trim()]));
  };
  const filters = form("form.filters", search,
    h("input", { name: "text", type: "search", value: text, placeholder: t("Search the trail"), "aria-label": t("Search the trail") }),
    h("input", { name: "agent", value: agent, placeholder: t("Agent"), "aria-label": t("Agent") }),
    select("verdict", { "": "Any verdict", allow: "allow", rewrite: "rewrite", ask: "ask", deny: "deny" }, verdict),
    select("since", Object.fromEntries(Object.entries(ranges).map(([key, range]) => [key, range.title])), since),
    h("button.solid", t("Search")));
  for (const list of filters.querySelectorAll("select")) list.onchange = () => filters.requestSubmit();
  const figure = h("div.card.pad");
  live(signal, 10, counter(since, { agent, verdict }),
    (totals) => put(figure, chart(totals, since), text && h("p.muted", t("The chart ignores the search text."))));
  return [heading("Audit trail"), filters, figure, feed(signal, { text, agent, verdict, since }, "No record matches")];
}

export const alerts = ({ signal }) => [heading("Alerts"), feed(signal, { kind: "alert" }, "No alerts")];
