"""An SMTP server on the port that is given. It adds a line of JSON to `mails` for each mail, as Python reads it.

A recipient's name picks the answer: `unknown` gets 550, `busy` gets 451 twice, and a mail to `picky` gets 554.
"""

import base64
import email
import email.policy
import json
import socketserver
import sys

busy = ["451 Busy"] * 2


def record(recipients, raw):
    mail = email.message_from_bytes(raw, policy=email.policy.default)
    part = list(mail.walk())[-1]
    line = {
        "recipients": recipients,
        "headers": {name.lower(): str(value) for name, value in mail.items()},
        "longest_line": max(map(len, raw.split(b"\r\n"))),
        "type": part.get_content_type(),
        "file": part.get_filename(),
        "body_base64": base64.b64encode(part.get_payload(decode=True)).decode(),
    }
    with open("mails", "ab", buffering=0) as mails:
        mails.write(json.dumps(line).encode() + b"\n")


class Session(socketserver.StreamRequestHandler):
    def say(self, reply):
        self.wfile.write(reply.encode() + b"\r\n")

    def handle(self):
        self.say("220 relay")
        recipients = []
        for line in self.rfile:
            verb, reply = line[:4], "250 OK"
            if verb == b"MAIL":
                recipients = []
            elif verb == b"RCPT" and b"<unknown@" in line:
                reply = "550 No such user"
            elif verb == b"RCPT" and b"<busy@" in line and busy:
                reply = busy.pop()
            elif verb == b"RCPT":
                recipients.append(line.decode().strip()[len("RCPT TO:<") : -1])
            elif verb == b"STAR":
                reply = "502 No TLS"
            elif verb == b"DATA":
                self.say("354 Go on")
                raw = b""
                while (line := self.rfile.readline()) != b".\r\n":
                    if not line:
                        return
                    raw += line.removeprefix(b".")
                if "picky@example.org" in recipients:
                    reply = "554 Not wanted"
                else:
                    record(recipients, raw)
            self.say(reply)


socketserver.ThreadingTCPServer.allow_reuse_address = True
socketserver.ThreadingTCPServer(("127.0.0.1", int(sys.argv[1])), Session).serve_forever()
