//! The processes in which a broker runs libxml2 and libxslt.

mod guards;
mod lifecycle;
mod memory;
mod processes;
mod runaways;
mod twin;

use std::fs;
use std::process::Command;

use processes::Pid;
use serde_json::json;
use tempfile::TempDir;

use crate::service::harness::*;

const XML: (&str, &str) = ("Content-Type", "application/xml");
const TIME: &str = "TRIPLEWIRE_LIMITS_XSLT_TIME";
const MEMORY: &str = "TRIPLEWIRE_WORKERS_MEMORY_BYTES";
const COUNT: &str = "TRIPLEWIRE_WORKERS_COUNT";

const MANIFEST: &str = "[when]\nroot = 'jobs'\n[xml]\nstylesheet = 'lift.xsl'\n[split]\nitems = '/jobs/*'\n";

/// Each item of a document `jobs` does what it is named for.
const TEMPLATES: &str = r#"
<xsl:template match="good"><f:Good rdf:about="" f:v="{.}"/></xsl:template>
<xsl:template match="recurse"><f:a><xsl:apply-templates select="."/></f:a></xsl:template>
<xsl:template match="refuse"><xsl:message terminate="yes">not <xsl:value-of select="."/></xsl:message></xsl:template>
<xsl:template match="fail"><xsl:copy-of select="str:tokenize('a b c')"/><xsl:value-of select="f:none()"/></xsl:template>
<xsl:template match="read"><f:Read rdf:about="" f:v="{document(string(.))}"/></xsl:template>
<xsl:template match="write"><exsl:document href="{.}"><a/></exsl:document><f:Good rdf:about=""/></xsl:template>
<xsl:template match="loop">
  <xsl:variable name="n" select="str:tokenize(str:padding(3000), '')"/>
  <xsl:for-each select="$n"><xsl:for-each select="$n"><xsl:for-each select="$n"><xsl:for-each select="$n">
    <xsl:if test="false()"><f:a/></xsl:if>
  </xsl:for-each></xsl:for-each></xsl:for-each></xsl:for-each>
</xsl:template>
<!-- One operation, which the libraries cannot be made to leave. -->
<xsl:template match="stall">
  <xsl:variable name="a" select="str:padding(100000, 'a')"/>
  <xsl:variable name="b" select="str:padding(100000, 'b')"/>
  <xsl:value-of select="translate(concat($a, $a, $a, $a, $a, $a), concat($b, $b, $b, $b, $b, $b), '')"/>
</xsl:template>
<xsl:template match="double" name="double">
  <xsl:param name="text" select="'x'"/>
  <xsl:call-template name="double"><xsl:with-param name="text" select="concat($text, $text)"/></xsl:call-template>
</xsl:template>
<!-- The same, in our own functions. -->
<xsl:template match="multiply" name="multiply">
  <xsl:param name="text" select="str:padding(100000, 'x')"/>
  <xsl:call-template name="multiply"><xsl:with-param name="text" select="tw:replace($text, '.', $text)"/></xsl:call-template>
</xsl:template>"#;

fn stylesheet(templates: &str) -> String {
    format!(
        "<xsl:stylesheet version='1.0' xmlns:xsl='http://www.w3.org/1999/XSL/Transform' \
         xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#' xmlns:tw='urn:triplewire:' \
         xmlns:f='urn:triplewire:field:' xmlns:exsl='http://exslt.org/common' \
         xmlns:str='http://exslt.org/strings' extension-element-prefixes='exsl'>{templates}</xsl:stylesheet>"
    )
}

/// Makes `program` serve a new folder with the mapping `jobs`. Its files replace the usual ones.
fn serving(mut program: Command, files: &[(&str, &str)]) -> (Command, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let mapping = folder.path().join("jobs");
    fs::create_dir(&mapping).unwrap();
    for (name, text) in [&[("mapping.toml", MANIFEST), ("lift.xsl", &stylesheet(TEMPLATES))], files].concat()
    {
        fs::write(mapping.join(name), text).unwrap();
    }
    program.args(["serve", "--listen", "127.0.0.1:0", "--mappings"]).arg(mapping);
    program.arg("--data").arg(folder.path().join("data"));
    (program, folder)
}

fn launch(program: Command, settings: &[(&str, &str)]) -> Broker {
    let (mut command, folder) = serving(program, &[]);
    command.envs(settings.iter().copied());
    Broker::launch(command, folder)
}

fn start(settings: &[(&str, &str)]) -> Broker {
    launch(Command::new(PROGRAM), settings)
}

fn begin(client: &Client, items: &str) -> Connection {
    client.begin("POST /v1/topics/t", &[XML], format!("<jobs>{items}</jobs>").as_bytes()).unwrap()
}

fn run(client: &Client, items: &str) -> Response {
    begin(client, items).response().unwrap()
}

#[track_caller]
fn assert_serves(client: &Client) {
    assert_eq!(run(client, "<good/>").json(200)["events"][0]["mapping"], "jobs");
}

fn workers(broker: &Broker) -> Vec<Pid> {
    Pid(broker.process.0.id()).children()
}

/// Has the broker's only worker start on a run that does not end.
fn stall(broker: &Broker) -> (Pid, Connection) {
    assert_serves(broker);
    let [worker] = workers(broker)[..] else { panic!("one worker is enough so far") };
    let (before, publish) = (worker.ticks(), begin(broker, "<stall/>"));
    eventually("the worker is at work", || worker.ticks() > before + 5);
    (worker, publish)
}
