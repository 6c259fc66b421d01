// A link may carry the token after "#", which browsers send to no server. It leaves the address at once.
function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (!token) return;
  history.replaceState(null, "", location.pathname + location.search);
  const form = document.getElementById("login");
  form.elements.token.value = token;
  form.submit();
}
addEventListener("hashchange", signInFromLink);
signInFromLink();
