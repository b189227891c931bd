//! The media type of a polled document. Servers often give a wrong one, and their owners are out of reach.

/// It makes the broker tell the format from the content.
const UNDECIDED: &str = "text/plain";

/// The operator's `own` comes first. The server's `charset` stays, unless that has one.
pub(super) fn chosen(own: Option<&str>, served: Option<&str>, body: &[u8]) -> Option<String> {
    let Some(served) = served else { return own.map(str::to_owned) };
    let (essence, parameters) = served.split_at(served.find(';').unwrap_or(served.len()));
    Some(match own {
        Some(own) if own.contains(';') => own.to_owned(),
        Some(own) => format!("{own}{parameters}"),
        None if is_wrong(&essence.trim().to_ascii_lowercase(), body) => format!("{UNDECIDED}{parameters}"),
        None => served.to_owned(),
    })
}

fn is_wrong(essence: &str, body: &[u8]) -> bool {
    if starts_with_any(body, &["<?xml", "<rss", "<feed", "<alert", "<rdf:RDF"]) {
        return !essence.ends_with("xml");
    }
    starts_with_any(body, &["{"]) && !essence.contains("json") && !essence.ends_with("trig")
}

pub(super) fn is_web_page(body: &[u8]) -> bool {
    starts_with_any(body, &["<!doctype html", "<html"])
}

fn starts_with_any(body: &[u8], starts: &[&str]) -> bool {
    let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_start();
    starts
        .iter()
        .any(|start| text.get(..start.len()).is_some_and(|it| it.eq_ignore_ascii_case(start.as_bytes())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_that_the_content_belies_is_dropped_and_its_charset_kept() {
        for (own, served, body, wanted) in [
            (None, "application/rss+xml", "<rss/>", "application/rss+xml"),
            (None, "application/x-rss; charset=koi8-r", "\n<?xml?>", "text/plain; charset=koi8-r"),
            (None, "text/xml", "\u{feff}{}", "text/plain"),
            (None, "text/csv", "a,b", "text/csv"),
            (Some("text/csv"), "text/plain; charset=latin1", "a,b", "text/csv; charset=latin1"),
            (Some("text/csv;charset=gbk"), "text/plain; charset=latin1", "a,b", "text/csv;charset=gbk"),
        ] {
            assert_eq!(chosen(own, Some(served), body.as_bytes()).unwrap(), wanted);
        }
    }
}
