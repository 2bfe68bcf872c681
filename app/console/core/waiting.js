// Waits that a poll or a stream takes between attempts.

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Resolves once the tab can be seen. A hidden tab asks the service for nothing. */
export async function visible() {
  while (document.hidden) {
    await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true }));
  }
}
