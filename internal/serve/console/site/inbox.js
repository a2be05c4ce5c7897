import { call, get, live, refreshAll } from "./api.js";
import { attempt, badge, empty, facts, h, heading, link, marked, plain, put, relative, sessionLink } from "./dom.js";
import { records } from "./trail.js";
import { t } from "./words.js";

const wide = matchMedia("(min-width: 860px)");

export function inbox({ app, signal, id }) {
  const list = h("div.card.list.requests");
  const detail = h("div.detail");
  const split = h("div.split", list, detail);
  // Once a request is open it stays, so that no other can slide under a finger that is about to approve.
  function open() {
    split.classList.add("open");
    request(detail, id, app, signal);
  }
  app.onPending = () => {
    if (!id && wide.matches && app.pending.length > 0) {
      id = app.pending[0].id;
      history.replaceState(null, "", link("inbox", id));
      open();
    }
    put(list, app.pending.map((r) => row(r, r.id === id)),
      app.pending.length === 0 && empty("Nothing is waiting", "Actions that need a person appear here as they are held."));
  };
  if (id) open();
  if (app.pending) app.onPending();
  return [heading("Waiting for approval"), split];
}

const row = (r, current) =>
  h("a.row", { href: link("inbox", r.id), "aria-current": current && "true" },
    h("div.line", h("strong.mono.clip", r.shown.target), badge(r.risk)),
    h("div.line.muted", h("span.clip", r.shown.who), relative(r.created)));

function request(node, id, app, signal) {
  const path = "approvals/" + encodeURIComponent(id);
  const [head, body, past, foot] = [h("div.stack"), h("div.stack"), h("div.stack"), h("div.answer")];
  const note = h("input", { name: "note", maxlength: 600, placeholder: t("Note for the agent, if you reject"), "aria-label": t("Note") });
  const answer = (verb) => attempt(foot, async () => {
    draw(await call("POST", `${path}/${verb}`, { note: note.value }));
    refreshAll();
  });
  function draw(r) {
    put(head, h("div.line", h("h2.mono", marked(r.shown.target)), h("span.badges", badge(r.risk), badge(r.status))), summary(r, app.me));
    if (!body.hasChildNodes()) put(body, exactly(r)); // it never changes, and the reader may have scrolled
    if (r.recent) put(past, h("h3", t("What the session did just before")), records(r.recent, { brief: true }));
    put(foot, r.status === "pending" ? controls(r, note, answer) : outcome(r));
    if (!node.hasChildNodes()) put(node, h("a.back", { href: "#/inbox" }, "← " + t("Inbox")), h("article.card", h("div.stack.pad", head, body, past), foot));
  }
  live(signal, 2, () => get(path), draw);
}

const names = (list) => plain(list?.join(", "));

const summary = (r, me) => facts({
  Who: r.shown.who,
  Why: r.shown.reason,
  Rule: r.rule && h("span.mono", plain(r.rule)),
  Owner: plain(r.owner),
  Session: me.kind === "user" ? plain(r.session) : sessionLink(r.session),
  Folder: plain(r.action.dir),
  Program: plain(r.action.program),
  Server: plain(r.action.server),
  Approvers: names(r.approvers),
  Approvals: r.needed > 1 && `${r.votes?.length ?? 0} / ${r.needed} ${names(r.votes)}`,
  Expires: r.status === "pending" && r.expires && relative(r.expires),
});

function exactly(r) {
  const touches = Object.entries(r.touches ?? {}).map(([kind, parts]) => [kind, h("span.mono", marked(names(parts.map((p) => [p].flat().join(" ")))))]);
  return [
    r.shown.args && [h("h3", t("Exact arguments")), h("pre.arguments", marked(r.shown.args))],
    touches.length > 0 && [h("h3", t("What it touches")), facts(Object.fromEntries(touches))],
  ];
}

const controls = (r, note, answer) => [
  r.cannot_approve && h("p.muted", plain(r.cannot_approve)),
  note,
  h("div.buttons",
    h("button.danger", { id: "reject", disabled: Boolean(r.cannot_reject), onclick: () => answer("reject") }, t("Reject")),
    h("button.solid", { id: "approve", disabled: Boolean(r.cannot_approve), onclick: () => answer("approve") }, t("Approve once"))),
];

function outcome(r) {
  const text = {
    approved: t("Approved by {0}. This exact action may run once.", names(r.votes)),
    rejected: t("Rejected by {0}.", plain(r.answerer)),
    expired: t("Nobody answered in time, so it was denied."),
  }[r.status] ?? t("This request is void.");
  return [h("p.outcome", { role: "status" }, text, " ", plain(r.note)), h("div.buttons", h("a.button", { href: "#/inbox" }, t("Next")))];
}
