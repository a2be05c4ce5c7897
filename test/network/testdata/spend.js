// Calls a model through its provider's SDK, streamed and not in turn, until a call is refused.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const [port, which] = process.argv.slice(2);
const openai = new OpenAI({ apiKey: process.env.KEY, baseURL: `https://api.test:${port}/v1`, maxRetries: 0 });
const anthropic = new Anthropic({ apiKey: process.env.KEY, baseURL: `https://api.test:${port}`, maxRetries: 0 });
const messages = [{ role: "user", content: "hello" }];
const apis = {
  chat: (stream) => openai.chat.completions.create({ model: "m", messages, stream }),
  responses: (stream) => openai.responses.create({ model: "m", input: "hello", stream, max_output_tokens: 1100 }),
  messages: (stream) => anthropic.messages.create({ model: "m", messages, stream, max_tokens: 1100 }),
};

async function spend(call) {
  for (let n = 0; n < 100; n++) {
    try {
      const reply = await call(n % 2 === 1);
      if (n % 2 === 1) for await (const _ of reply);
      console.log("hi from call", n);
    } catch (error) {
      return console.log(error.message);
    }
  }
}

await Promise.all((which === "all" ? Object.values(apis) : [apis[which]]).map(spend));
