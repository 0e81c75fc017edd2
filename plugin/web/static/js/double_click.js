// Makes a double click act once, on every page. The first click may load another page, so it is
// recorded in sessionStorage, and this is a classic script that runs before the page is displayed.
{
  const DOUBLE_CLICK_INTERVAL_MS = 600;
  const MOUSE_TOLERANCE_PX = 8;
  const TOUCH_TOLERANCE_PX = 30;
  const SUBMIT_TIMEOUT_MS = 10000;

  // `timeStamp` is the time of the input, even if the main thread handles it late.
  const getEventTime = (event) => performance.timeOrigin + event.timeStamp;
  const loadState = (key) => JSON.parse(sessionStorage.getItem(key));
  const saveState = (key, value) => sessionStorage.setItem(key, JSON.stringify(value));

  const isSecondClick = (event) => {
    const click = loadState("lastClick");
    return (
      click &&
      getEventTime(event) - click.time < DOUBLE_CLICK_INTERVAL_MS &&
      Math.hypot(event.clientX - click.x, event.clientY - click.y) <= click.tolerance
    );
  };

  const handleMouseEvent = (event) => {
    if (!event.detail) return; // `detail` is 0 for a click from the keyboard or from a script
    if (isSecondClick(event)) {
      event.preventDefault();
      event.stopImmediatePropagation();
    } else if (event.type === "click" && event.target.closest("a, button, summary")) {
      const tolerance = event.pointerType === "touch" ? TOUCH_TOLERANCE_PX : MOUSE_TOLERANCE_PX;
      saveState("lastClick", { time: getEventTime(event), x: event.clientX, y: event.clientY, tolerance });
    }
  };

  for (const type of ["mousedown", "click"]) addEventListener(type, handleMouseEvent, { capture: true });
  addEventListener("input", () => saveState("lastClick", null));

  // A second submission would cancel the response to the first. The timeout enables the form again
  // if the user stops the navigation.
  addEventListener("submit", (event) => {
    const form = event.target;
    if (event.defaultPrevented || form.method !== "post") return;
    if (form.ariaBusy) return event.preventDefault();
    form.ariaBusy = "true";
    setTimeout(() => (form.ariaBusy = null), SUBMIT_TIMEOUT_MS);
    saveState("scroll", { path: location.pathname, top: scrollY });
  });

  // Restore the scroll position after a form's redirect, on pages whose messages are always visible.
  addEventListener("DOMContentLoaded", () => {
    const scroll = loadState("scroll");
    saveState("scroll", null);
    if (scroll?.path !== location.pathname || location.hash || !document.body.matches(".live")) return;
    scrollTo(0, scroll.top);
    document.querySelector("[autofocus]")?.scrollIntoView({ block: "nearest" });
  });
}
