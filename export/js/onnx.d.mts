export interface BotOptions {
  /** policy.onnx as a URL, a path in Node, or bytes. By default, the file beside bot.mjs. */
  model?: string | URL | Uint8Array | ArrayBuffer;
}

/** `ort` is the onnxruntime-web module, or one with its interface such as onnxruntime-node. */
export function loadBot(
  ort: { InferenceSession: unknown; Tensor: unknown },
  options?: BotOptions,
): Promise<Bot>;
