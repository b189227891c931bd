#!/usr/bin/env python3
"""Shows whether a broker's memory levels off: scripts/soak.py PROGRAM [SECONDS].

It starts PROGRAM on a new folder and keeps it busy with good events, refused documents, stylesheets that fail,
loop or run out of memory, patterns that go over their budget, and subscriptions that come and go. Each answer is
checked. It prints the resident memory of the broker and its workers over time, as a Markdown table. Linux only.
"""

import http.client
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

Body = dict[str, Any] | str | None

ROWS = 12
SETTINGS = {"RETENTION": "5", "LIMITS_XSLT_TIME": "1", "LIMITS_STEPS": "100000",
            "WORKERS_MEMORY_BYTES": str(64 << 20), "LOG": "error"}
MANIFEST = "[when]\nroot = 'jobs'\n[xml]\nstylesheet = 'lift.xsl'\n[split]\nitems = '/jobs/*'\n"
STYLESHEET = """<xsl:stylesheet version="1.0" xmlns:xsl="http://www.w3.org/1999/XSL/Transform"
  xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:f="urn:triplewire:field:"
  xmlns:str="http://exslt.org/strings">
<xsl:template match="good"><f:Good rdf:about="" f:text="{.}"/></xsl:template>
<xsl:template match="refuse"><xsl:message terminate="yes">not <xsl:value-of select="."/></xsl:message></xsl:template>
<xsl:template match="fail"><xsl:copy-of select="str:tokenize('a b')"/><xsl:value-of select="f:none()"/></xsl:template>
<xsl:template match="read"><f:Good rdf:about="" f:text="{document('none.xml')}"/></xsl:template>
<xsl:template match="recurse"><f:a><xsl:apply-templates select="."/></f:a></xsl:template>
<xsl:template match="loop">
  <xsl:variable name="n" select="str:tokenize(str:padding(3000), '')"/>
  <xsl:for-each select="$n"><xsl:for-each select="$n"><xsl:for-each select="$n">
    <xsl:if test="false()"><f:a/></xsl:if>
  </xsl:for-each></xsl:for-each></xsl:for-each>
</xsl:template>
<xsl:template match="double" name="double">
  <xsl:param name="text" select="'x'"/>
  <xsl:call-template name="double"><xsl:with-param name="text" select="concat($text, $text)"/></xsl:call-template>
</xsl:template>
</xsl:stylesheet>"""
SUBSCRIPTIONS = {
    "texts": {"sparql": "SELECT ?t { tw:this f:text ?t FILTER REGEX(?t, '^[0-9]+$') }"},
    "source": {"sparql": "SELECT ?p { GRAPH tw:source { tw:this ?p [] } }"},
    "reports": {"topic": "/errors"},
    "costly": {"sparql": "ASK { tw:this f:v ?a, ?b, ?c, ?d FILTER(?a + ?b + ?c + ?d < 0) }"},
}


class Load:
    def __init__(self, address: str) -> None:
        self.connection = http.client.HTTPConnection(address, timeout=60)
        self.events = self.refused = self.reports = 0
        for name, definition in SUBSCRIPTIONS.items():
            self.send("PUT", f"/v1/subscriptions/{name}", definition, 201)

    def send(self, method: str, path: str, body: Body, status: int) -> Any:
        text, syntax = (json.dumps(body), "json") if isinstance(body, dict) else (body, "xml")
        self.connection.request(method, path, text, {"Content-Type": f"application/{syntax}"})
        response = self.connection.getresponse()
        answer = response.read()
        if response.status != status:
            sys.exit(f"{method} {path} gave {response.status}, not {status}: {answer[:300]!r}")
        return json.loads(answer or "null")

    def publish(self, body: Body, status: int = 200) -> None:
        answer = self.send("POST", "/v1/topics/soak", body, status)
        self.events += len(answer.get("events", []))
        self.refused += status != 200

    def round(self, n: int) -> None:
        # Names and texts differ in each round, so that whatever kept them would grow.
        good = f"<good n{n}='{'x' * 2000}'>{n}</good>"
        self.send("PUT", f"/v1/subscriptions/s{n}", {"sparql": f"ASK {{ tw:this f:k{n} {n} }}"}, 201)
        self.publish(f"<jobs>{good}{good}</jobs>")
        self.publish(f"<plain><a{n}>{n}</a{n}></plain>")
        self.publish({f"k{n}": n, "v": list(range(40)) if n % 10 == 0 else []})
        self.publish(f"<jobs>{good}<a>", 400)
        # A lost worker hides what it leaked, so losses are rare.
        for item, period in [("refuse", 1), ("fail", 1), ("read", 1), ("recurse", 20), ("double", 1000), ("loop", 1000)]:
            if n % period == 0:
                self.publish(f"<jobs>{good}<{item}>{n}</{item}></jobs>", 422)
        self.send("DELETE", f"/v1/subscriptions/s{n}", None, 204)
        for name in SUBSCRIPTIONS:
            page = self.send("GET", f"/v1/subscriptions/{name}/events", None, 200)
            self.reports += len(page["events"]) if name == "reports" else 0
            if page["events"]:
                self.send("POST", f"/v1/subscriptions/{name}/ack", {"cursor": page["cursor"]}, 204)


def megabytes(parent: int) -> tuple[float, list[float]]:
    """The resident memory of the process, and of each of its children, apart from mapped files."""
    own, children = 0.0, []
    for path in Path("/proc").glob("[0-9]*/status"):
        try:
            status = dict(line.split(":", 1) for line in path.read_text().splitlines())
        except OSError:
            continue
        size = int(status.get("RssAnon", "0").split()[0]) * 1024 / 1e6
        if int(status["Pid"]) == parent:
            own = size
        elif int(status["PPid"]) == parent:
            children.append(size)
    return own, children


def soak(broker: subprocess.Popen[str], seconds: float) -> None:
    assert broker.stdout
    load, start, n = Load(broker.stdout.readline().strip().removeprefix("listening on http://")), time.monotonic(), 0
    print("| Seconds | Events | Refused | Reports | Broker, MB | Workers | Workers, MB |\n" + "|---" * 7 + "|")
    for row in range(1, ROWS + 1):
        while time.monotonic() - start < seconds * row / ROWS:
            load.round(n)
            n += 1
        own, workers = megabytes(broker.pid)
        print(f"| {time.monotonic() - start:.0f} | {load.events} | {load.refused} | {load.reports} "
              f"| {own:.1f} | {len(workers)} | {sum(workers):.1f} |", flush=True)


def main(program: str, seconds: str = "600") -> None:
    with tempfile.TemporaryDirectory() as folder:
        mapping = Path(folder, "jobs")
        mapping.mkdir()
        (mapping / "mapping.toml").write_text(MANIFEST)
        (mapping / "lift.xsl").write_text(STYLESHEET)
        command = [program, "serve", "--listen", "127.0.0.1:0", "--mappings", str(mapping), "--data", f"{folder}/data"]
        environment = os.environ | {f"TRIPLEWIRE_{name}": value for name, value in SETTINGS.items()}
        with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as broker:
            try:
                soak(broker, float(seconds))
            finally:
                broker.terminate()


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
