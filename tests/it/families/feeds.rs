//! RSS, Atom and JSON Feed.

use super::*;

const RDF: &str = "xmlns:rdf='http://www.w3.org/1999/02/22-rdf-syntax-ns#'";
const DC: &str = "xmlns:dc='http://purl.org/dc/elements/1.1/'";

fn rss(version: &str, items: &str) -> String {
    format!(
        "<rss version='{version}'><channel><title>News</title><link>https://news.example/</link>{items}</channel></rss>"
    )
}

#[test]
fn the_subscription_picks_one_item_of_the_example() {
    let mut events = lift_all(include_str!("../../../examples/events/news.rss.xml"));
    let found: Vec<_> = events.iter_mut().map(|event| notifies(event, documented("Feeds"))).collect();
    assert_eq!(found, [true, false]);
    assert_eq!(events[0].id(), Some("news-example-1042"));
    let description = "A quake of magnitude 6.8 struck off the coast on Saturday.";
    assert_facts(&mut events[0], &[("schema:description", description), ("schema:inLanguage", "en")]);
}

#[test]
fn every_format_gives_the_same_facts() {
    let rss_2 = rss(
        "2.0",
        "<item><title>Tea &amp;amp; cake</title><link>/tea</link><pubDate>Sat, 14 Mar 2026 10:05 GMT</pubDate>
           <author>desk@news.example (Food desk)</author><category>Food</category></item>",
    );
    let rss_1 = format!(
        "<rdf:RDF {RDF} {DC} xmlns='http://purl.org/rss/1.0/'>
           <channel><title>News</title><link>https://news.example/</link></channel>
           <item rdf:about='https://news.example/tea'><title>Tea &amp; cake</title><dc:subject>Food</dc:subject>
             <dc:date>2026-03-14T10:05Z</dc:date><dc:creator>Food desk</dc:creator></item></rdf:RDF>"
    );
    let atom_1 = "<feed xmlns='http://www.w3.org/2005/Atom' xml:base='https://news.example/'>
        <title>News</title><link href='/'/><author><name>Food desk</name></author>
        <entry><title type='xhtml'><div xmlns='http://www.w3.org/1999/xhtml'><b>Tea</b> &amp; cake</div></title>
          <link rel='edit' href='edit'/><link href='tea'/><category term='Food'/>
          <updated>2026-03-15T00:00:00Z</updated><published>2026-03-14T10:05:00Z</published></entry></feed>";
    let atom_0_3 = format!(
        "<feed version='0.3' xmlns='http://purl.org/atom/ns#' {DC}>
           <title>News</title><link rel='alternate' type='text/html' href='https://news.example/'/>
           <entry><title type='text/html' mode='escaped'>Tea &amp;amp; cake</title><dc:subject>Food</dc:subject>
             <link rel='alternate' type='text/html' href='https://news.example/tea'/>
             <issued>2026-03-14T10:05:00</issued><author><name>Food desk</name></author></entry></feed>"
    );
    let json = |version: &str, author: &str| {
        format!(
            r#"{{"version": "https://jsonfeed.org/version/{version}", "title": "News",
                "home_page_url": "https://news.example/", "items": [{{"id": 1, "title": "Tea & cake", {author},
                "url": "https://news.example/tea", "date_published": "2026-03-14T10:05:00Z", "tags": ["Food"]}}]}}"#
        )
    };
    let json_1 = json("1", r#""author": {"name": "Food desk"}"#);
    let json_1_1 = json("1.1", r#""authors": [{"name": "Food desk"}]"#);

    for document in [&rss_2, &rss_1, atom_1, &atom_0_3, &json_1, &json_1_1] {
        let subscription = "ASK { tw:this a schema:Article ; schema:headline 'Tea & cake' ;
            schema:url <https://news.example/tea> ; schema:datePublished '2026-03-14T10:05:00Z'^^xsd:dateTime ;
            schema:author 'Food desk' ; schema:keywords 'Food' ;
            schema:isPartOf [ schema:name 'News' ; schema:url <https://news.example/> ] }";
        assert!(notifies(&mut lift(document), subscription), "{document}");
    }
}

#[test]
fn the_oldest_rss_is_known_by_its_links() {
    let item = "<item><title>Tea</title><link>https://news.example/tea</link></item>";
    let rss_0_90 = format!(
        "<rdf:RDF {RDF} xmlns='http://my.netscape.com/rdf/simple/0.9/'>
           <channel><title>News</title></channel>{item}</rdf:RDF>"
    );
    for document in [rss_0_90, rss("0.91", item), rss("0.92", item)] {
        let mut event = lift(&document);
        assert_eq!(event.id(), Some("https://news.example/tea"));
        assert_facts(&mut event, &[("schema:headline", "Tea"), ("schema:isPartOf/schema:name", "News")]);
    }
}

#[test]
fn items_that_share_a_link_have_different_ids() {
    let item = |title: &str| format!("<item><title>{title}</title><link>https://news.example/</link></item>");
    let events = lift_all(&rss("2.0", &(item("One") + &item("Two"))));
    assert_ne!(events[0].id(), events[1].id());
}

#[test]
fn an_unreadable_date_is_left_out_and_the_item_kept() {
    let mut event = lift(&rss("2.0", "<item><title>Tea</title><pubDate>teatime</pubDate></item>"));
    assert_facts(&mut event, &[("schema:headline", "Tea"), ("schema:datePublished", "")]);
    assert!(matches!(event.warnings(), [warning] if warning.contains("teatime")), "{:?}", event.warnings());
}

#[test]
fn a_title_keeps_angle_brackets_that_are_no_markup() {
    for (title, expected) in
        [("Vec&lt;T> explained", "Vec<T> explained"), ("&lt;b>Bold&lt;/b> move", "Bold move")]
    {
        let mut event = lift(&rss("2.0", &format!("<item><title>{title}</title></item>")));
        assert_eq!(values(&mut event, "schema:headline"), expected);
    }
}

#[test]
fn a_guid_is_the_link_only_if_it_is_permanent() {
    for (permanent, expected) in [("true", "https://news.example/1"), ("false", "")] {
        let item = format!("<item><guid isPermaLink='{permanent}'>https://news.example/1</guid></item>");
        assert_eq!(values(&mut lift(&rss("2.0", &item)), "schema:url"), expected);
    }
}

#[test]
fn an_empty_feed_gives_no_events() {
    let json = r#"{"version": "https://jsonfeed.org/version/1.1", "title": "News", "items": []}"#;
    for document in [&rss("2.0", ""), "<feed xmlns='http://www.w3.org/2005/Atom'/>", json] {
        assert!(lift_all(document).is_empty(), "{document}");
    }
}

#[test]
fn other_rdf_xml_is_no_feed() {
    let mut event =
        lift(&format!("<rdf:RDF {RDF} {DC}><rdf:Description rdf:about='' dc:title='Tea'/></rdf:RDF>"));
    assert_eq!(values(&mut event, "<http://purl.org/dc/elements/1.1/title>"), "Tea");
}
