// Light or dark: as the system has it, until the viewer chooses.

const STORED = "runyard.theme";

export function applyTheme() {
  document.documentElement.style.colorScheme = localStorage.getItem(STORED) ?? "";
}

export function flipTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  if ((localStorage.getItem(STORED) ?? system) === system)
    localStorage.setItem(STORED, system === "dark" ? "light" : "dark");
  else localStorage.removeItem(STORED);
  applyTheme();
}
