export function loadBot(options?: BotOptions): Promise<Bot>;
