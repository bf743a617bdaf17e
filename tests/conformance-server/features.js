// @ts-check
// The tools, prompts and resources that the suite's scenarios ask for by name.

import { setTimeout as sleep } from "node:timers/promises";

/**
 * @typedef {Record<string, any>} Json
 * @typedef {object} Context
 * @property {Json} params
 * @property {Json} capabilities What the client can be asked.
 * @property {(method: string, params: Json) => void} notify
 * @property {(method: string, params: Json) => Promise<Json>} ask Sends a request, in the older era.
 * @property {(list: string) => void} changed
 * @typedef {(context: Context) => Json | Promise<Json>} Handler
 */

export class RpcError extends Error {
  /** @param {number} code @param {string} message @param {Json} [data] */
  constructor(code, message, data) {
    super(message);
    this.body = { code, message, data };
  }
}

const text = (/** @type {unknown} */ said) => ({ type: "text", text: typeof said === "string" ? said : JSON.stringify(said) });
const says = (/** @type {unknown} */ said) => ({ content: [text(said)] });
const user = (/** @type {Json[]} */ ...blocks) => ({ messages: blocks.map((content) => ({ role: "user", content })) });
const embedded = (/** @type {string} */ uri) => ({ type: "resource", resource: { uri, mimeType: "text/plain", text: "Inside" } });
const form = (/** @type {Json} */ properties) => ({ message: "Fill this in", requestedSchema: { type: "object", properties } });
const image = { type: "image", data: "iVBORw0KGgo=", mimeType: "image/png" };
const elicit = { method: "elicitation/create", params: form({ name: { type: "string" } }) };
const sample = { method: "sampling/createMessage", params: { ...user(text("Say something")), maxTokens: 10 } };
const roots = { method: "roots/list", params: {} };
const choices = ["a", "b"].map((value) => ({ const: value, title: value.toUpperCase() }));

/** @returns {Handler} */
const asking = (/** @type {{method: string, params: Json}} */ { method, params }) => async ({ ask }) => says(await ask(method, params));
const eliciting = (/** @type {Json} */ properties) => asking({ ...elicit, params: form(properties) });

/**
 * Asks for each of `steps` in a round of its own, and then gives `result`.
 * @param {Json[]} steps
 * @param {Json} result
 * @returns {Handler}
 */
function rounds(steps, result = says("Hello, state-ok")) {
  const states = steps.map((_, step) => `step ${step}`);
  return ({ params: { requestState = states[0], inputResponses = {} } }) => {
    let step = states.indexOf(requestState);
    if (step < 0) throw new RpcError(-32602, "The state is not one of ours");
    if (Object.keys(steps[step]).every((key) => inputResponses?.[key] instanceof Object)) step += 1;
    return steps[step] ? { resultType: "input_required", inputRequests: steps[step], requestState: states[step] } : result;
  };
}

/** @returns {Handler} */
const thrice = (/** @type {(context: Context, step: number) => void} */ tell) => async (context) => {
  for (const step of [0, 1, 2]) {
    tell(context, step);
    await sleep(20);
  }
  return says("Done");
};

const logging = thrice(({ notify }, step) => notify("notifications/message", { level: "info", data: `Step ${step}` }));

/** @type {Record<string, Handler>} */
export const tools = {
  test_simple_text: () => says("Some text"),
  test_image_content: () => ({ content: [image] }),
  test_audio_content: () => ({ content: [{ type: "audio", data: "UklGRg==", mimeType: "audio/wav" }] }),
  test_embedded_resource: () => ({ content: [embedded("test://embedded-resource")] }),
  test_multiple_content_types: () => ({ content: [text("Three"), image, embedded("test://mixed-content-resource")] }),
  test_error_handling: () => ({ ...says("This fails on purpose"), isError: true }),
  test_tool_with_logging: logging,
  test_logging_tool: logging,
  test_tool_with_progress: thrice(({ notify, params }, step) =>
    notify("notifications/progress", { progressToken: params._meta?.progressToken, progress: step * 50, total: 100 }),
  ),
  test_sampling: asking(sample),
  test_elicitation: asking(elicit),
  test_elicitation_sep1034_defaults: eliciting({
    name: { type: "string", default: "John Doe" },
    age: { type: "integer", default: 30 },
    score: { type: "number", default: 95.5 },
    status: { type: "string", enum: ["active", "inactive", "pending"], default: "active" },
    verified: { type: "boolean", default: true },
  }),
  test_elicitation_sep1330_enums: eliciting({
    untitledSingle: { type: "string", enum: ["a", "b"] },
    titledSingle: { type: "string", oneOf: choices },
    legacyEnum: { type: "string", enum: ["a", "b"], enumNames: ["A", "B"] },
    untitledMulti: { type: "array", items: { type: "string", enum: ["a", "b"] } },
    titledMulti: { type: "array", items: { anyOf: choices } },
  }),
  test_input_required_result_elicitation: rounds([{ user_name: elicit }]),
  test_input_required_result_sampling: rounds([{ capital_question: sample }]),
  test_input_required_result_list_roots: rounds([{ client_roots: roots }]),
  test_input_required_result_request_state: rounds([{ confirm: elicit }]),
  test_input_required_result_tampered_state: rounds([{ confirm: elicit }]),
  test_input_required_result_multiple_inputs: rounds([{ user_name: elicit, greeting: sample, client_roots: roots }]),
  test_input_required_result_multi_round: rounds([{ step1: elicit }, { step2: elicit }]),
  test_input_required_result_capabilities: (context) => rounds([{ any: context.capabilities.sampling ? sample : elicit }])(context),
  test_streaming_elicitation: rounds([{ any: elicit }]),
  test_missing_capability: ({ capabilities }) => {
    if (!capabilities.sampling) throw new RpcError(-32021, "It needs sampling", { requiredCapabilities: { sampling: {} } });
    return says("Done");
  },
  test_trigger_tool_change: ({ changed }) => (changed("tools"), says("Done")),
  test_trigger_prompt_change: ({ changed }) => (changed("prompts"), says("Done")),
  test_custom_headers: () => says("Done"),
};

/** @type {Record<string, Json>} */
export const inputs = { test_custom_headers: { region: { type: "string", "x-mcp-header": "Region" } } };

/** @type {Record<string, Handler>} */
export const prompts = {
  test_simple_prompt: () => user(text("A prompt")),
  test_prompt_with_arguments: ({ params }) => user(text(params.arguments)),
  test_prompt_with_embedded_resource: ({ params }) => user(embedded(params.arguments.resourceUri)),
  test_prompt_with_image: () => user(image),
  test_input_required_result_prompt: rounds([{ user_context: elicit }], user(text("A prompt"))),
};

/** @type {Record<string, Json>} */
export const resources = {
  "test://static-text": { mimeType: "text/plain", text: "Some text" },
  "test://static-binary": { mimeType: image.mimeType, blob: image.data },
  "test://template/123/data": { mimeType: "application/json", text: '{"id":"123"}' },
};
