import { useLayoutEffect, useRef } from "../../vendor/preact.js";

const NEAR_PX = 60;

/** A ref for an element whose end stays in view as `news` come, while `active` and until the reader scrolls up. */
export function useFollowEnd(active, ...news) {
  const element = useRef();
  const following = useRef(true);
  const below = () => element.current.getBoundingClientRect().bottom - innerHeight;
  useLayoutEffect(() => {
    let lastY = scrollY;
    function scrolled() {
      following.current = below() < NEAR_PX || (following.current && scrollY >= lastY);
      lastY = scrollY;
    }
    addEventListener("scroll", scrolled);
    return () => removeEventListener("scroll", scrolled);
  }, []);
  useLayoutEffect(() => {
    if (active && following.current && below() > 0) scrollBy(0, below());
  }, [active, ...news]);
  return element;
}
