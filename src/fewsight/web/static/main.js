// The parts draw in the order of these imports: the toolbar decides which of the others show.
import "./toolbar.js";
import "./check.js";
import "./classes.js";
import "./header.js";
import "./patches.js";
import "./keys.js";
import { settleFocus } from "./focus.js";
import { inviteFirstName } from "./inspector.js";
import { get, post } from "./server.js";
import { onChange } from "./store.js";
import { browse, refresh } from "./sync.js";
import { report } from "./toast.js";

onChange(settleFocus);
onChange(inviteFirstName);

// A file that is dropped beside a target would otherwise replace the page.
window.ondragover = window.ondrop = (event) => event.preventDefault();
// The user may have been moving files by hand.
const rescan = () => post("rescan").then(refresh, report);
window.onfocus = rescan;

const { editable, counts } = await get("state", { count: 0 }).catch(() => ({}));
const remembered = ["review", "check", editable && "teach"].find((step) => `#${step}` === location.hash);
await browse({ step: remembered ?? (editable && !counts.examples ? "teach" : "review") });
rescan();
