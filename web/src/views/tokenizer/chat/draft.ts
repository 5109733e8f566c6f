/** The conversation being edited, as a form or as JSON. Python judges the JSON of either. */

export interface Message {
  role: string;
  content?: unknown;
  [field: string]: unknown;
}

export interface Form {
  messages: Message[];
  tools: string; // JSON as typed, or blank
  generationPrompt: boolean;
  extras: object;
}

export type Draft = Form | string;

// No system prompt, since some templates refuse one.
export const FIRST_DRAFT: Form = {
  messages: [
    { role: "user", content: "Hello!" },
    { role: "assistant", content: "Hello. How can I help?" },
    { role: "user", content: "What is the weather in Lisbon?" },
  ],
  tools: "",
  generationPrompt: true,
  extras: {},
};

const indented = (value: unknown) => JSON.stringify(value, null, 2);

export const EXAMPLE_TOOLS = indented([
  {
    type: "function",
    function: {
      name: "get_weather",
      description: "Get the current weather in a city.",
      parameters: {
        type: "object",
        properties: { city: { type: "string", description: "The city's name." } },
        required: ["city"],
      },
    },
  },
]);

// Mistral's templates insist on ids of nine characters.
const CALL_ID = "call00001";
export const EXAMPLE_CALL: Message[] = [
  {
    role: "assistant",
    content: "",
    tool_calls: [{ id: CALL_ID, type: "function", function: { name: "get_weather", arguments: { city: "Lisbon" } } }],
  },
  { role: "tool", tool_call_id: CALL_ID, name: "get_weather", content: "Sunny, 24 °C" },
];

function parsed(json: string, complaint: string) {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new Error(`${complaint}: ${(error as Error).message}.`);
  }
}

/** Throws if the tools are not JSON. */
export function asJson(draft: Draft): string {
  if (typeof draft === "string") return draft;
  const rest = indented({ messages: draft.messages, add_generation_prompt: draft.generationPrompt, ...draft.extras });
  const tools = draft.tools.trim();
  if (!tools) return rest;
  parsed(tools, "The tools are not valid JSON");
  return `${rest.slice(0, -2)},\n  "tools": ${tools.replaceAll("\n", "\n  ")}\n}`; // as typed: see `survives`
}

/** JavaScript turns 1.0 into 1, rounds large numbers and moves keys that are numbers. A template would print that. */
function survives(json: string): boolean {
  const again = (text: string) => JSON.stringify(JSON.parse(text));
  return json.replace(/"(?:[^"\\]|\\.)*"|\s+/g, (part) => part.trim() && again(part)) === again(json);
}

/** Throws if a form cannot show it. */
export function asForm(draft: Draft): Form {
  if (typeof draft !== "string") return draft;
  const body = parsed(draft, "The conversation is not valid JSON");
  const { messages, tools, add_generation_prompt, ...extras } = Array.isArray(body) ? { messages: body } : { ...body };
  if (!Array.isArray(messages) || !messages.every((message) => typeof message?.role === "string")) {
    throw new Error("The form needs a list of messages, each with a role.");
  }
  if (!survives(draft)) {
    throw new Error("The form would rewrite a number such as 1.0, or reorder keys, so this stays JSON.");
  }
  return { messages, tools: tools ? indented(tools) : "", generationPrompt: add_generation_prompt !== false, extras };
}
