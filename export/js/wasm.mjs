// The network as WebAssembly. It is written into this module, so that no bundler needs a setting.

/** NETWORK is the WebAssembly and then the weights, deflated, in base64. */
async function startNetwork() {
  const text = atob(NETWORK);
  const packed = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) packed[at] = text.charCodeAt(at);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const { exports } = (await WebAssembly.instantiate(bytes.subarray(0, CODE_SIZE))).instance;
  const { buffer } = exports.memory; // The memory never grows.

  // The weights come as four planes, a byte of each float in each, since that deflates better.
  const weights = new Uint8Array(buffer, exports.weights_address(), bytes.length - CODE_SIZE);
  for (let plane = 0, from = CODE_SIZE; plane < 4; plane++) {
    for (let to = plane; to < weights.length; to += 4) weights[to] = bytes[from++];
  }
  return (inputs) => {
    let address = exports.inputs_address();
    for (const values of Object.values(inputs)) {
      new values.constructor(buffer, address).set(values);
      address += values.byteLength;
    }
    return new Float32Array(buffer, exports.run(), NUM_CARDS).slice();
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
