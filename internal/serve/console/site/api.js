// A sign-in has two halves: a cookie that scripts cannot read, and this key, which other sites cannot send.
const keyName = "lidgate-key";

export const hasKey = () => localStorage.getItem(keyName) !== null;
export const setKey = (key) => localStorage.setItem(keyName, key);
export const dropKey = () => localStorage.removeItem(keyName);

// exact keeps the digits of a number that a double would round.
function exact(_, value, context) {
  return Number.isInteger(value) && !Number.isSafeInteger(value) && context ? JSON.rawJSON(context.source) : value;
}

export async function call(method, path, body) {
  const answer = await fetch("v1/" + path, {
    method,
    headers: { "Content-Type": "application/json", "Lidgate-Key": localStorage.getItem(keyName) ?? "" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  });
  if (answer.ok) return JSON.parse(await answer.text(), exact);
  if (answer.status === 401 && path !== "sign-in" && hasKey()) {
    dropKey();
    dispatchEvent(new Event("signedout"));
  }
  const refusal = await answer.json().catch(() => ({})); // a load balancer's page is not JSON
  throw new Error(refusal.error ?? `HTTP ${answer.status}`);
}

export function get(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return call("GET", search ? `${path}?${search}` : path);
}

const running = new Set();

// live loads until signal aborts, and draws whenever the answer has changed.
export function live(signal, seconds, load, draw) {
  let timer, last, round = 0;
  async function refresh() {
    clearTimeout(timer);
    const mine = ++round;
    let value, fault;
    try {
      value = await load();
    } catch (error) {
      fault = error;
    }
    if (signal.aborted || mine !== round) return;
    timer = setTimeout(refresh, seconds * (document.hidden ? 5000 : 1000));
    dispatchEvent(new CustomEvent("loaded", { detail: { source: refresh, signal, fault } }));
    if (!fault && last !== (last = JSON.stringify(value))) draw(value);
  }
  running.add(refresh);
  signal.addEventListener("abort", () => {
    clearTimeout(timer);
    running.delete(refresh);
  });
  refresh();
}

export function refreshAll() {
  for (const refresh of running) refresh();
}
