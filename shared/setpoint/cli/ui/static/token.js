// The token comes in the address that `setpoint ui` prints. The browser keeps it too, for a bookmark that has none.

const KEY = "setpoint-token";
const given = new URLSearchParams(location.search).get("token")?.match(/^[\w-]+$/)?.[0];

function kept() {
  try {
    if (given) localStorage.setItem(KEY, given);
    return localStorage.getItem(KEY);
  } catch {
    // The browser may forbid storage, and the address alone then has to do.
    return null;
  }
}

export const token = kept() ?? given ?? "";
