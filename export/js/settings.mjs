// What this export was made for.

export const SETTINGS = /* settings */ null;
export const rules = Object.freeze(SETTINGS.rules);
export const levels = Object.freeze(SETTINGS.levels);
