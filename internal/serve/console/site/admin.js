import { call, get, live, refreshAll } from "./api.js";
import { badge, confirm, empty, field, form, h, heading, plain, put, relative, select, who } from "./dom.js";
import { feed } from "./trail.js";
import { t } from "./words.js";

const killing = "Its tokens, passes and waiting requests die, its connections close and its sandboxes stop. This cannot be undone.";

function askToKill(what, report) {
  const question = what.all ? t("Kill every agent?") : t("Kill {0}?", plain(what.agent ?? what.session));
  confirm(question, killing, "Kill", async ({ reason }) => {
    const killed = await call("POST", "kill", { ...what, reason });
    report?.(killed);
    refreshAll();
  }, field("Reason", h("input", { name: "reason", maxlength: 600 })));
}

export const killButton = (label, what, report) => h("button.danger.kill", { type: "button", onclick: () => askToKill(what, report) }, t(label));

export function killSwitch({ signal }) {
  const result = h("p.notice", { role: "status" });
  const report = (k) => put(result, Object.values(k).some(Boolean)
    ? t("Killed. Sessions: {0}, tokens: {1}, passes: {2}, requests: {3}.", k.sessions, k.tokens, k.passes, k.requests)
    : t("Nothing live matched, so nothing was killed."));
  const agents = h("datalist", { id: "agents" });
  live(signal, 10, () => get("sessions"), (all) =>
    put(agents, [...new Set(all.filter((s) => !s.stopped).map((s) => s.identity.agent))].filter(Boolean).map((value) => h("option", { value }))));
  const one = (key, title, label) => form("form.card.pad.stack", (values) => askToKill({ [key]: values[key].trim() }, report),
    h("h2", t(title)), field(label, h("input", { name: key, required: true, autocomplete: "off", list: key === "agent" && "agents" })),
    h("button.danger", { id: "kill-" + key }, t("Kill")));
  return [
    heading("Kill switch"), h("p.muted", t("A kill ends what exists now, within a second. It does not ban a name, and people's tokens stay.")), result,
    h("div.columns", one("agent", "One agent", "Agent"), one("session", "One session", "Session"),
      h("div.card.pad.stack", h("h2", t("Everything")), h("p.muted", t("Every agent's sessions, tokens and requests.")), killButton("Kill everything", { all: true }, report))),
    agents, h("h3", t("Earlier kills")), feed(signal, { kind: "kill" }, "No record matches"),
  ];
}

function grant({ kind, name, role, user, groups, ttl }) {
  if (kind === "agent" || kind === "harness") return { agent: name, role, user: user ? { name: user } : undefined, harness: kind === "harness", ttl };
  return { [kind]: name, groups: groups.split(",").map((group) => group.trim()).filter(Boolean), ttl };
}

function issuer() {
  const secret = h("div.notice.stack", { role: "status" });
  const input = (name, label, more) => field(label, h("input", { name, autocomplete: "off", autocapitalize: "none", ...more }));
  const kind = select("kind", { agent: "agent", harness: "harness", approver: "approver", admin: "admin" });
  const [role, user, groups] = [input("role", "Role"), input("user", "User"), input("groups", "Groups", { placeholder: "leads, ops" })];
  kind.onchange = () => {
    groups.hidden = ["agent", "harness"].includes(kind.value);
    role.hidden = user.hidden = !groups.hidden;
  };
  kind.onchange();
  const submit = async (values) => {
    put(secret);
    const issued = await call("POST", "tokens", grant(values));
    put(secret, h("span", t("Copy this token now. It is not shown again.")), h("code.secret", issued.token));
    refreshAll();
  };
  return form("form.card.pad.stack", submit, h("div.filters", field("Kind", kind), input("name", "Name", { required: true }), role, user, groups,
    field("Lasts", select("ttl", { "1h": "1 hour", "24h": "1 day", "720h": "30 days", "2160h": "90 days" }, "720h")),
    h("button.solid", { id: "issue" }, t("Issue"))), secret);
}

function token(k) {
  const name = k.name ? plain([k.name, ...(k.groups ?? [])].join(" · ")) : who(k.identity ?? {});
  const revoke = () => confirm(t("Revoke the token of {0}?", name), "It stops working at once, and so does every token that it handed on.", "Revoke", async () => {
    await call("DELETE", "tokens/" + encodeURIComponent(k.id));
    refreshAll();
  });
  return h("div.row.line",
    h("div.clip", h("div.clip", badge(k.kind), " ", h("strong", name)),
      h("div.muted.clip", k.expires ? [t("Expires"), " ", relative(k.expires)] : t("Never expires"), " · ", h("span.mono", k.id))),
    h("button.danger.revoke", { onclick: revoke }, t("Revoke")));
}

export function tokens({ signal }) {
  const list = h("div.card.list");
  live(signal, 5, () => get("tokens"), (all) => put(list, all.map(token), all.length === 0 && empty("No tokens")));
  return [heading("Tokens"), issuer(), list];
}
