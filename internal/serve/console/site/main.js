import { killSwitch, tokens } from "./admin.js";
import { call, dropKey, get, hasKey, live, refreshAll, setKey } from "./api.js";
import { field, form, h, plain, put, svg } from "./dom.js";
import { inbox } from "./inbox.js";
import { sessions } from "./sessions.js";
import { alerts, audit } from "./trail.js";
import { language, switchLanguage, t } from "./words.js";

const overseers = ["approver", "admin"];
const views = {
  inbox: { title: "Inbox", show: inbox, kinds: ["user", ...overseers], icon: "M3 13l3-8h12l3 8v6H3zM3 13h5l2 3h4l2-3h5" },
  sessions: { title: "Sessions", show: sessions, kinds: overseers, icon: "M3 12h4l3-7 4 14 3-7h4" },
  audit: { title: "Audit", show: audit, kinds: overseers, icon: "M5 20v-8M12 20V4M19 20V9" },
  alerts: { title: "Alerts", show: alerts, kinds: overseers, icon: "M12 4l9 16H3zM12 10v4M12 17v.1" },
  tokens: { title: "Tokens", show: tokens, kinds: ["admin"], icon: "M11 12a4 4 0 1 0-8 0 4 4 0 0 0 8 0h10v4M17 12v3" },
  kill: { title: "Kill switch", show: killSwitch, kinds: ["admin"], icon: "M12 3v9M7 6a8 8 0 1 0 10 0" },
};

let page = new AbortController();

const brand = () => h("a.brand", { href: "#/inbox" }, h("img", { src: "icon.svg", alt: "" }), "Lidgate");

function languageButton() {
  const onclick = () => {
    switchLanguage();
    start();
  };
  return h("button.quiet", { id: "language", type: "button", onclick }, language() === "zh" ? "English" : "中文");
}

async function signIn(fault) {
  const ways = await get("sign-in").catch(() => ({})); // the form then says what is wrong
  const submit = async ({ token }) => {
    setKey((await call("POST", "sign-in", { token })).key);
    await start();
  };
  const remember = () => sessionStorage.setItem("lidgate-page", location.hash);
  put(document.body, form("form.card.stack.sign-in", submit,
    h("div.heading", brand(), languageButton()),
    h("h1", t("Sign in")),
    ways.sign_on && h("a.button.solid", { href: "v1/sign-on", onclick: remember }, t("Continue with single sign-on")),
    field("Approver's or administrator's token", h("input", { name: "token", type: "password", required: true, autocomplete: "current-password" })),
    h("button.solid", t("Sign in")),
    h("p.muted", t("To get one, run"), " ", h("code", "lidgate token issue --approver NAME")),
    fault && h("p.fault", { role: "alert" }, plain(fault.message))));
}

async function signOut() {
  try {
    await call("POST", "sign-out");
  } finally {
    dropKey();
    start();
  }
}

// faultBanner says so while any part of the page is out of date.
function faultBanner(signal) {
  const banner = h("p.fault.banner", { role: "alert" });
  const faults = new Map();
  addEventListener("loaded", ({ detail }) => {
    if (detail.fault) faults.set(detail.source, detail);
    else faults.delete(detail.source);
    const current = [...faults.values()].find((f) => !f.signal.aborted);
    put(banner, current && t("This page could not be loaded or refreshed: {0}", plain(current.fault.message)));
  }, { signal });
  return banner;
}

function shell(me, signal) {
  const mine = Object.entries(views).filter(([, view]) => view.kinds.includes(me.kind));
  const count = h("span.count");
  const nav = h("nav", mine.map(([name, view]) => h("a", { href: "#/" + name },
    svg("svg", { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: view.icon })), t(view.title), name === "inbox" && count)));
  const main = h("main");
  put(document.body, h("header", brand(), nav,
    h("div.me", h("span", plain(me.name)), languageButton(), h("button.quiet", { id: "sign-out", onclick: signOut }, t("Sign out")))),
  faultBanner(signal), main);

  const app = { me, pending: null, onPending: null };
  live(signal, 1.5, () => get("approvals"), (pending) => {
    app.pending = pending;
    put(count, pending.length > 0 && String(pending.length));
    document.title = (pending.length > 0 ? `(${pending.length}) ` : "") + "Lidgate";
    app.onPending?.();
  });

  let view = new AbortController();
  function route() {
    view.abort();
    view = new AbortController();
    app.onPending = null;
    const [path, query] = location.hash.split("?");
    const [, wanted, id = ""] = path.split("/");
    const [name, { show }] = mine.find(([name]) => name === wanted) ?? mine[0];
    for (const a of nav.children) a.ariaCurrent = a.hash === "#/" + name ? "page" : null;
    put(main, show({ app, signal: view.signal, id: name === wanted ? decode(id) : "", query: Object.fromEntries(new URLSearchParams(query)) }));
  }
  addEventListener("hashchange", route, { signal });
  signal.addEventListener("abort", () => view.abort());
  route();
}

// decode, unlike decodeURIComponent, takes a link that a chat program has cut short.
const decode = (text) => new URLSearchParams("id=" + text).get("id");

async function start() {
  page.abort();
  const { signal } = (page = new AbortController());
  document.documentElement.lang = language();
  document.title = "Lidgate";
  if (!hasKey()) return signIn();
  try {
    const me = await get("me");
    if (!signal.aborted) shell(me, signal);
  } catch (fault) {
    if (!signal.aborted) await signIn(fault);
  }
}

// Only a visit that set out from this page may bring a key back, or any link could sign a person out.
if (location.hash.startsWith("#key=")) {
  const earlier = sessionStorage.getItem("lidgate-page");
  if (earlier !== null || !hasKey()) setKey(decode(location.hash.slice("#key=".length)));
  sessionStorage.removeItem("lidgate-page");
  history.replaceState(null, "", earlier || "#/inbox");
}
addEventListener("signedout", start);
document.addEventListener("visibilitychange", () => document.hidden || refreshAll());
start();
