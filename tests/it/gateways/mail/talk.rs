//! A client of a protocol that is made of lines.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::Certificates;

trait Socket: Read + Write {}

impl<T: Read + Write> Socket for T {}

pub struct Talk(BufReader<Box<dyn Socket>>);

impl Talk {
    pub fn connect(port: u16) -> Self {
        let socket = TcpStream::connect(("127.0.0.1", port)).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        socket.set_nodelay(true).unwrap();
        Self(BufReader::new(Box::new(socket)))
    }

    #[allow(deprecated, reason = "it is the provider that the broker has")]
    pub fn secure(self, certificates: &Certificates) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(certificates.path("authority.pem")).unwrap()).unwrap();
        let builder = ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
        let config = builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
        let client =
            ClientConnection::new(Arc::new(config.with_no_client_auth()), "127.0.0.1".try_into().unwrap());
        Self(BufReader::new(Box::new(StreamOwned::new(client.unwrap(), self.0.into_inner()))))
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
    }

    /// It is empty once the server has hung up.
    pub fn line(&mut self) -> String {
        let mut line = String::new();
        drop(self.0.read_line(&mut line));
        line
    }

    /// An SMTP client that has said EHLO.
    pub fn greeted(port: u16) -> Self {
        let mut talk = Self::connect(port);
        talk.hear("220");
        talk.say("EHLO test", "250");
        talk
    }

    /// All lines of an SMTP reply, which must start so.
    #[track_caller]
    pub fn hear(&mut self, code: &str) -> String {
        let mut lines = vec![self.line()];
        while lines[lines.len() - 1].get(3..4) == Some("-") {
            lines.push(self.line());
        }
        assert!(lines[0].starts_with(code), "{lines:?} is not {code}");
        lines.concat()
    }

    #[track_caller]
    pub fn say(&mut self, command: &str, code: &str) -> String {
        self.write(format!("{command}\r\n"));
        self.hear(code)
    }

    #[track_caller]
    pub fn begin_mail(&mut self) {
        self.write("MAIL FROM:<a@example.org> BODY=8BITMIME\r\nRCPT TO:<in@example.org>\r\nDATA\r\n");
        for code in ["250", "250", "354"] {
            self.hear(code);
        }
    }

    /// The mail ends in a line end, and has no dot at the start of a line.
    #[track_caller]
    pub fn post(&mut self, mail: impl AsRef<[u8]>, code: &str) {
        self.begin_mail();
        self.write([mail.as_ref(), b".\r\n"].concat());
        self.hear(code);
    }
}
