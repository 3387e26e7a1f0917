// The network as WebAssembly. It is written into this module, so that no bundler needs a setting.

function fromBase64(text) {
  if (Uint8Array.fromBase64) return Uint8Array.fromBase64(text);
  const letters = atob(text);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < letters.length; at++) bytes[at] = letters.charCodeAt(at);
  return bytes;
}

/** `NETWORK.packed` is the WebAssembly and then the weights, deflated, in base64. */
async function unpack() {
  // A Blob and a Response would be shorter, but take longer to start than all the rest.
  const { readable, writable } = new DecompressionStream("deflate");
  const [reader, writer] = [readable.getReader(), writable.getWriter()];
  writer.write(fromBase64(NETWORK.packed));
  writer.close();
  const bytes = new Uint8Array(NETWORK.size);
  for (let at = 0; at < bytes.length; ) {
    const { value } = await reader.read();
    bytes.set(value, at);
    at += value.length;
  }
  return [bytes.subarray(0, NETWORK.codeSize), bytes.subarray(NETWORK.codeSize)];
}

/**
 * A weight is a 32-bit word: a multiple of its tensor's step in zigzag code or, with no step, a
 * float. The words come as four planes of one byte each, which deflates better.
 */
function writeWeights(planes, buffer, address) {
  const total = planes.length / 4;
  const [words, floats] = [new Int32Array(buffer, address), new Float32Array(buffer, address)];
  let at = 0;
  for (const [size, step] of NETWORK.tensors) {
    for (const end = at + size; at < end; at++) {
      const low = planes[at] | (planes[total + at] << 8);
      const word = low | (planes[2 * total + at] << 16) | (planes[3 * total + at] << 24);
      if (step) floats[at] = ((word >>> 1) ^ -(word & 1)) * step;
      else words[at] = word;
    }
  }
}

async function startNetwork() {
  const [code, planes] = await unpack();
  const { exports } = (await WebAssembly.instantiate(code)).instance;
  const { memory } = exports;
  writeWeights(planes, memory.buffer, exports.weights_address());
  return (inputs) => {
    let address = exports.inputs_address();
    for (const values of Object.values(inputs)) {
      new values.constructor(memory.buffer, address).set(values);
      address += values.byteLength;
    }
    return new Float32Array(memory.buffer, exports.run(), NUM_CARDS).slice();
  };
}

// A run never waits and keeps nothing, so all bots share one network until the last is released.
let sharedNetwork;
const users = new Set();

export function loadBot(options = {}) {
  return newBot(options, [], async () => {
    let run = await (sharedNetwork ??= startNetwork());
    const network = {
      run: (inputs) => run(inputs),
      release() {
        run = () => Promise.reject(new Error("This bot has been released."));
        if (users.delete(network) && !users.size) sharedNetwork = undefined;
      },
    };
    users.add(network);
    return network;
  });
}
