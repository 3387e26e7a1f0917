export interface BotOptions {
  /** bot.wasm as a compiled `WebAssembly.Module`, for a host that compiles no bytes. */
  wasm?: object;
}

export function loadBot(options?: BotOptions): Promise<Bot>;
