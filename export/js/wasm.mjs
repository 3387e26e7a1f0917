// The network as WebAssembly. It is written into this module, so that no bundler needs a setting.

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

// The code is hexadecimal, since gzip finds few of its repeats in base64.
function fromHex(text) {
  if (Uint8Array.fromHex) return Uint8Array.fromHex(text);
  return new Uint8Array(text.length / 2).map((_, at) => parseInt(text.slice(2 * at, 2 * at + 2), 16));
}

/**
 * Reads the weights, as export/packing.py describes them. No `DecompressionStream` is needed,
 * which jsdom lacks.
 */
function weightsReader(bytes) {
  const view = new DataView(bytes.buffer);
  let bit = 0;
  const next = () => view.getInt32(bit >>> 3) << (bit & 7); // Its first 25 bits are the stream's.
  function take(size) {
    const bits = (next() >>> 1) >>> (31 - size);
    bit += size;
    return bits;
  }
  return (buffer, address, tensors) => {
    const [words, floats] = [new Int32Array(buffer, address), new Float32Array(buffer, address)];
    let at = 0;
    for (const [size, step] of tensors) {
      const end = at + size;
      while (!step && at < end) words[at++] = (take(16) << 16) | take(16);
      while (at < end) {
        const [shift, blockEnd] = [take(5), Math.min(at + 64, end)];
        for (; shift < 31 && at < blockEnd; at++) {
          const high = Math.clz32(next());
          bit += high + 1;
          const code = (high << shift) | take(shift);
          floats[at] = ((code >>> 1) ^ -(code & 1)) * step;
        }
        at = blockEnd;
      }
    }
  };
}

async function startEngine(wasm = fromHex(NETWORK.code)) {
  const started = await WebAssembly.instantiate(wasm);
  const { exports: engine } = started.instance ?? started;
  if (!engine.run_network || (levels.expert && !engine.search)) {
    throw refusal(TypeError, "bad_argument", "`wasm` is not this export's bot.wasm.");
  }
  const read = weightsReader(fromBase64(NETWORK.weights));
  const arrays = NETWORK.arrays.flatMap((tensors) => {
    const size = tensors.reduce((sum, [each]) => sum + each, 0);
    const address = engine.allocate(4 * size);
    read(engine.memory.buffer, address, tensors);
    return [address, size];
  });
  new Int32Array(engine.memory.buffer, engine.call_address()).set([NETWORK.isV2, ...arrays], AT.is_v2);
  return engine;
}

// A call never waits, so all bots share one engine until the last is released.
let sharedEngine;
const users = new Set();

export function loadBot(options = {}) {
  return newBot(options, ["wasm"], async () => {
    sharedEngine ??= startEngine(options.wasm);
    let engine = await sharedEngine.catch((error) => {
      sharedEngine = undefined;
      throw error;
    });
    const entering = (entry) => (call) => {
      if (!engine) throw refusal(Error, "released", "This bot has been released.");
      enter(engine, entry, call);
    };
    const network = {
      run: entering("run_network"),
      search: entering("search"),
      appraise: entering("appraise"),
      release() {
        engine = undefined;
        if (users.delete(network) && !users.size) sharedEngine = undefined;
      },
    };
    users.add(network);
    return network;
  });
}
