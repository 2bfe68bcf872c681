// What people type into forms, as the API takes it.

import { ApiError } from "./api.js";

export const lines = (text) => text.split("\n").flatMap((line) => line.trim() || []);

/** A number, or undefined for a blank. Other text is passed on, for the service to refuse by name. */
export function number(text) {
  if (!text.trim()) return undefined;
  return Number.isFinite(Number(text)) ? Number(text) : text;
}

/** The JSON object in a field, where a blank is the empty one. Anything else is refused as the service would. */
export function object(text, field) {
  const refuse = (message) => new ApiError(422, { detail: `${field}: ${message}`, errors: [{ field, message }] });
  let value;
  try {
    value = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw refuse(`is not JSON: ${error.message}`);
  }
  if (typeof value !== "object" || value === null || Array.isArray(value)) throw refuse("must be a JSON object");
  return value;
}

/** Leaves out what was not filled in, so that the service's defaults hold. */
export function filled(fields) {
  const empty = (value) =>
    value === undefined || value === "" || (value instanceof Object && !Object.keys(value).length);
  return Object.fromEntries(Object.entries(fields).filter(([, value]) => !empty(value)));
}
