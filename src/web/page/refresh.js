async function refresh() {
  try {
    // Replacing the page would drop what someone is selecting.
    if (!document.hidden && getSelection().isCollapsed) {
      const response = await fetch(location.pathname, { signal: AbortSignal.timeout(5000) });
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      document.querySelector("main").replaceChildren(...page.querySelector("main").children);
      document.getElementById("stale").hidden = true;
    }
  } catch {
    document.getElementById("stale").hidden = false;
  }
  setTimeout(refresh, 2000);
}
setTimeout(refresh, 2000);
