// The network as policy.onnx, on the onnxruntime that the game gives.

// onnxruntime-web runs one call at a time, whichever session makes it. So every bot shares one
// queue, even with those of another export's module.
const inRuntime = (globalThis[Symbol.for("kafa.onnxruntime.queue")] ??= newQueue());

async function readModel(source) {
  if (source == null) throw refusal(TypeError, "bad_argument", "Give loadBot policy.onnx as its `model`.");
  // Bytes are copied, since the rules are written into them. Under Jest, `instanceof` misses them.
  if (source.byteLength !== undefined) return new Uint8Array(source).slice();
  const files = globalThis.process?.getBuiltinModule?.("node:fs/promises");
  if (files && !/^(https?|blob|data):/.test(source)) {
    return files.readFile(/^file:/.test(source) ? new URL(source) : source);
  }
  const response = await fetch(source);
  if (!response.ok) throw refusal(Error, "bad_model", `Cannot load ${source}: HTTP ${response.status}.`);
  return new Uint8Array(await response.arrayBuffer());
}

/** Where the last copy of ASCII `text` ends in `bytes`, or -1. */
function endOf(text, bytes) {
  const codes = Array.from(text, (letter) => letter.charCodeAt(0));
  for (let at = bytes.length - codes.length; at >= 0; at--) {
    if (bytes[at] === codes[0] && codes.every((code, i) => bytes[at + i] === code)) {
      return at + codes.length;
    }
  }
  return -1;
}

/**
 * The graph keeps its rules as a constant of 13 floats, since onnxruntime-web has no optional
 * inputs. They follow the constant's name and the two bytes that open its data.
 */
function writeRules(model, { named, call }) {
  const at = endOf("kafa.rules\x4a\x34", model);
  // The file ends with its metadata. This catches another game's policy, a server's error page,
  // and other rules in a graph that has lost the constant.
  const fixed = at < 0 ? SETTINGS.observed_rules : ["heart_points"];
  const states = (name) => endOf(`"${name}":${show(named[name])}`, model.subarray(-4096)) >= 0;
  if (!fixed.every(states)) {
    throw refusal(Error, "bad_model", "That file is not a kafa policy for this module's rules.");
  }
  if (at >= 0) model.set(new Uint8Array(call.buffer, 4 * AT.rule_values, 4 * 13), at);
}

export async function loadBot(ort, options = {}) {
  if (!ort?.InferenceSession) {
    throw refusal(TypeError, "bad_argument", "Give loadBot the onnxruntime module first.");
  }
  return newBot(options, ["model"], async (loaded) => {
    const model = await readModel(options.model ?? new URL("./policy.onnx", import.meta.url));
    writeRules(model, loaded);
    let session = await inRuntime(() => ort.InferenceSession.create(model));
    return {
      async run(call) {
        if (!session) throw refusal(Error, "released", "This bot has been released.");
        const feeds = Object.entries(SETTINGS.engine.inputs).map(([name, [at, size]]) => [
          name,
          new ort.Tensor("int32", call.slice(at, at + size), size > 1 ? [1, size] : [1]),
        ]);
        const { probabilities } = await inRuntime(() => session.run(Object.fromEntries(feeds)));
        floatsAt(call, AT.probabilities, NAMES.length).set(probabilities.data);
      },
      async release() {
        await inRuntime(() => session?.release());
        session = undefined;
      },
    };
  });
}
