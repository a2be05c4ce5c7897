import { language, t } from "./words.js";

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value !== false && value !== undefined) node.setAttribute(name, value);
  }
  return put(node, children);
}

// put replaces a node's children. A string only ever becomes a text node.
export function put(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

// h makes an element from "tag.class.class", optional attributes, and children.
export function h(name, ...rest) {
  const [tag, ...classes] = name.split(".");
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  return fill(document.createElement(tag), { class: classes.join(" ") || false, ...attributes }, rest);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const deceptive =
  /[\p{C}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2010-\u2012\u2024\u2044\u2215\u2800\uFF0D-\uFF19\uFF20-\uFF5A\u{1D400}-\u{1D7FF}]|(?! )\p{Zs}/gu;
const lookAlike = /[\p{sc=Cyrillic}\p{sc=Greek}\p{sc=Armenian}\p{sc=Cherokee}]/gu;

function escaped(character) {
  const hex = character.codePointAt(0).toString(16);
  return { "\n": "\\n", "\r": "\\r", "\t": "\\t" }[character] ?? (hex.length > 4 ? "\\U" + hex.padStart(8, "0") : "\\u" + hex.padStart(4, "0"));
}

// plain does for a record, which the API gives as it was written, what the service does for a request.
export function plain(text) {
  const words = String(text ?? "").split(" ");
  return words.map((word) => (/[a-z]/i.test(word) ? word.replace(lookAlike, escaped) : word).replace(deceptive, escaped)).join(" ");
}

// marked highlights the escapes in text.
export const marked = (text) =>
  text.split(/(\\\\|\\u[0-9a-f]{4}|\\U[0-9a-f]{8}|\\x[0-9a-f]{2})/).map((part, i) => (i % 2 && part !== "\\\\" ? h("mark", part) : part));

export const json = (value) => h("pre", marked(JSON.stringify(value, null, 2).split("\n").map(plain).join("\n")));

export const badge = (word) => word && h("span.badge", { "data-word": word }, t(word));
export const empty = (title, hint) => h("div.empty", h("strong", t(title)), hint && h("p", t(hint)));
export const field = (label, input) => h("label.field", h("span", t(label)), input);
export const heading = (title, ...beside) => h("div.heading", h("h1", t(title)), beside);
export const link = (view, id) => `#/${view}/${encodeURIComponent(id)}`;
export const sessionLink = (id) => id && h("a.mono", { href: link("sessions", id) }, plain(id));

export const select = (name, options, chosen) =>
  h("select", { name }, Object.entries(options).map(([value, label]) => h("option", { value, selected: value === chosen }, t(label))));

export const facts = (pairs) =>
  h("dl", Object.entries(pairs).filter(([, value]) => value).map(([name, value]) => h("div", h("dt", t(name)), h("dd", value))));

export function who({ agent, role, user }) {
  const name = user?.name ?? user;
  return plain([agent, role && `(${role})`, name && t("for {0}", name)].filter(Boolean).join(" ")) || "—";
}

export function clock(time) {
  const at = new Date(time);
  const day = at.toDateString() === new Date().toDateString() ? {} : { dateStyle: "short" };
  return h("time", { datetime: time, title: time }, at.toLocaleString(language(), { ...day, timeStyle: "medium", hourCycle: "h23" }));
}

function distance(time) {
  const seconds = (new Date(time) - Date.now()) / 1000;
  const [unit, length] = [["day", 86400], ["hour", 3600], ["minute", 60]].find(([, n]) => Math.abs(seconds) >= 2 * n) ?? ["second", 1];
  return new Intl.RelativeTimeFormat(language(), { numeric: "auto", style: "short" }).format(Math.round(seconds / length), unit);
}

export const relative = (time) => h("time.relative", { datetime: time, title: time }, distance(time));

setInterval(() => document.querySelectorAll("time.relative").forEach((node) => put(node, distance(node.dateTime))), 1000);

// attempt runs work with the form's controls off, and shows in the form why it failed.
export async function attempt(form, work) {
  form.querySelector(".fault")?.remove();
  form.inert = true;
  try {
    await work();
  } catch (error) {
    form.append(h("p.fault", { role: "alert" }, plain(error.message)));
  }
  form.inert = false;
}

// form calls submit with the values of its fields.
export function form(name, submit, ...children) {
  const node = h(name, children);
  node.addEventListener("submit", (event) => {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(node));
    attempt(node, () => submit(values));
  });
  return node;
}

// confirm asks before something that cannot be undone.
export function confirm(question, consequence, verb, work, ...fields) {
  const submit = async (values) => {
    await work(values);
    dialog.close();
  };
  const dialog = h("dialog", { onclose: () => dialog.remove() },
    form("form.stack", submit, h("h2", question), h("p.muted", t(consequence)), fields,
      h("div.buttons", h("button", { type: "button", onclick: () => dialog.close() }, t("Cancel")), h("button.danger.solid", t(verb)))));
  document.body.append(dialog);
  dialog.showModal();
}
