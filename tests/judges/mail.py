"""An SMTP server on the loopback address, which writes each mail to mail.json, and refuses `unknown@`.

usage: mail.py [PASSWORD]. With one, it wants STARTTLS with server.crt and server.key, and a login as `etl`.
"""

import asyncio
import email
import email.policy
import json
import ssl
import sys
from pathlib import Path

from aiosmtpd.smtp import SMTP, Envelope


class Handler:
    async def handle_RCPT(self, _server: SMTP, _session: object, envelope: Envelope, address: str, _: object) -> str:
        if address.startswith("unknown"):
            return "550 5.1.1 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, _server: SMTP, _session: object, envelope: Envelope) -> str:
        mail = email.message_from_bytes(envelope.content, policy=email.policy.default)
        found = {
            "from": envelope.mail_from,
            "to": envelope.rcpt_tos,
            "subject": mail["subject"],
            "text": mail.get_body().get_content(),
            "attached": {part.get_filename(): part.get_content().decode() for part in mail.iter_attachments()},
        }
        Path("mail.json").write_text(json.dumps(found))
        return "250 OK"


def session() -> SMTP:
    if not sys.argv[1:]:
        return SMTP(Handler(), hostname="localhost")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("server.crt", "server.key")
    return SMTP(
        Handler(),
        hostname="localhost",
        tls_context=tls,
        require_starttls=True,
        auth_required=True,
        auth_callback=lambda _how, user, password: (user, password) == (b"etl", sys.argv[1].encode()),
    )


async def serve() -> None:
    server = await asyncio.get_running_loop().create_server(session, "127.0.0.1", 0)
    print("listening at", server.sockets[0].getsockname()[1], file=sys.stderr, flush=True)
    await server.serve_forever()


asyncio.run(serve())
