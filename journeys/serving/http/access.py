"""Who may call: those with the token, or where there is none, programs on this machine."""

import base64
import hmac

from fastapi import HTTPException, Request

from journeys.loopback import is_loopback


def check_access(request: Request, token: str | None, write_key: str = "") -> None:
    """Segment's libraries give the token as a `write_key`, or as Basic authentication's name."""
    headers = dict(request.scope["headers"])
    if token:
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        secret = token.encode()
        forms = {b"bearer": secret, b"basic": base64.b64encode(secret + b":"), b"": secret}
        given = given.strip() if scheme else write_key.encode()
        if scheme.lower() not in forms or not hmac.compare_digest(given, forms[scheme.lower()]):
            message = "Authorization: send `Bearer` and the service's token."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
        return
    # A web page can reach loopback through the browser, under its own origin or its own name.
    host = headers.get(b"host", b"localhost")
    name = host if host.endswith(b"]") else host.rsplit(b":", 1)[0]
    own = b"http://" + host
    if not is_loopback(name.decode("latin-1")) or headers.get(b"origin", own) != own:
        raise HTTPException(
            403,
            "Host or Origin: with no token, only local programs are answered. Call 127.0.0.1, or "
            "start the service with JOURNEYS_TOKEN set.",
        )
