const host = `api.test:${process.argv[2]}`;

const allowed = await fetch(`https://${host}/repos/a`);
console.log(allowed.status, await allowed.text());
const refused = await fetch(`https://${host}/repos/a`, { method: "POST", body: "x" });
console.log(refused.status, (await refused.json()).verdict);

const socket = new WebSocket(`wss://${host}/repos/ws`);
socket.onopen = () => socket.send("hello");
socket.onmessage = (message) => {
  console.log(message.data);
  socket.close();
};
