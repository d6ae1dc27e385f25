import { refresh } from "./actions.js";
import "./classes.js";
import "./grid.js";
import "./inspector.js";
import "./keys.js";
import "./toolbar.js";

// A file that is dropped beside a target would otherwise replace the page.
window.ondragover = window.ondrop = (event) => event.preventDefault();
// The user may have been moving files by hand.
window.onfocus = () => refresh();
refresh();
