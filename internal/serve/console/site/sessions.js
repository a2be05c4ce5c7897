import { killButton } from "./admin.js";
import { get, live } from "./api.js";
import { badge, clock, empty, facts, form, h, heading, link, plain, put, relative, who } from "./dom.js";
import { feed } from "./trail.js";
import { language, t } from "./words.js";

const listed = 200;

export function sessions(context) {
  if (context.id) return session(context);
  const { agent } = context.query;
  const list = h("div.card.list");
  live(context.signal, 3, () => get("sessions", { agent, limit: listed }), (all) =>
    put(list, all.map(row), all.length === 0 && empty("No sessions"),
      all.length === listed && h("p.pad.muted", t("These are the newest {0}. Name an agent to see others.", listed))));
  const search = (values) => void (location.hash = "#/sessions?" + new URLSearchParams(values));
  return [heading("Sessions"), form("form.filters", search,
    h("input", { name: "agent", type: "search", value: agent, placeholder: t("Agent"), "aria-label": t("Agent") }), h("button", t("Search"))), list];
}

const row = (s) =>
  h("a.row", { href: link("sessions", s.id) },
    h("div.line", h("strong.clip", who(s.identity)), badge(s.stopped ? "stopped" : s.door)),
    h("div.line.muted", h("span.mono.clip", plain(s.command?.join(" ") ?? s.id)), relative(s.started)));

function budget({ unit, daily, used, limit }) {
  const amount = (n) => n.toLocaleString(language(), unit === "cost_usd" ? { style: "currency", currency: "USD" } : {});
  return h("label.budget",
    h("span.line", h("span", t(unit), daily && " " + t("(daily)")), h("strong", amount(used), limit > 0 && " / " + amount(limit))),
    limit > 0 && h("meter", { value: used, max: limit, low: limit * 0.8, high: limit * 0.99, optimum: 0 }));
}

function session({ app, signal, id }) {
  const card = h("div.card.pad.stack");
  const load = async () => ({ ...(await get("sessions/" + encodeURIComponent(id))), timeline: null });
  live(signal, 3, load, (s) => put(card,
    h("div.line", h("h2", who(s.identity)), s.stopped ? badge("stopped") : app.me.kind === "admin" && killButton("Kill session", { session: id })),
    facts({
      Session: h("span.mono", plain(s.id)),
      Started: clock(s.started),
      Task: plain(s.identity.task),
      Door: plain(s.door),
      Command: plain(s.command?.join(" ")),
      Folder: plain(s.workspace),
      "Delegated by": s.identity.chain?.map(who).join(" → "),
      Stopped: plain(s.stopped),
    }),
    h("h3", t("Budget")),
    s.budget ? h("div.budgets", s.budget.map(budget)) : h("p.muted", t("The policy sets no budget for this session."))));
  return [h("a.back", { href: "#/sessions" }, "← " + t("Sessions")), card, h("h3", t("Timeline")), feed(signal, { session: id }, "No record matches", true)];
}
