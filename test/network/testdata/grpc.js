import grpc from "@grpc/grpc-js";

const [port, mode] = process.argv.slice(2);
const client = new grpc.Client(`api.test:${port}`, mode === "tls" ? grpc.credentials.createSsl() : grpc.credentials.createInsecure());

// Each message waits for the echo of the last, so nothing on the way may buffer.
for (const method of ["/Echo/Chat", "/Echo/Missing", "/Admin/Drop"]) {
  const call = client.makeBidiStreamRequest(method, Buffer.from, String);
  const heard = [];
  call.on("data", (text) => (heard.push(text) < 3 ? call.write(`${text}!`) : call.end()));
  call.on("error", () => {});
  call.write("ping");
  const status = await new Promise((resolve) => call.on("status", resolve));
  console.log(method, status.code, heard.join(), ...status.metadata.get("last-word"), status.details);
}
client.close();
