use std::ffi::{c_char, c_int, c_void};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::super::Tree;
use super::super::ffi::{Namespace, Node as Raw};
use super::*;

unsafe extern "C" {
    fn xmlNewDoc(version: *const c_char) -> *mut Raw;
    fn xmlDocCopyNode(node: *mut Raw, doc: *mut Raw, deep: c_int) -> *mut Raw;
    fn xmlDocSetRootElement(doc: *mut Raw, root: *mut Raw) -> *mut Raw;
    fn xmlNewNs(node: *mut Raw, href: *const c_char, prefix: *const c_char) -> *mut Namespace;
    fn xmlNodeGetLang(node: *const Raw) -> *mut c_char;
    fn xmlSetProp(node: *mut Raw, name: *const c_char, value: *const c_char) -> *mut c_void;
    fn xmlDocDumpMemoryEnc(
        doc: *mut Raw,
        text: *mut *mut c_char,
        length: *mut c_int,
        encoding: *const c_char,
    );
}

/// The slow twin: libxml2 copies the element into a new document, and writes that out.
fn by_copying(element: Node<'_>) -> String {
    // SAFETY: the tree is only read, and the new document and the strings are ours.
    let text = Host::default().serve(|| unsafe {
        let doc = ffi::Owned::new(xmlNewDoc(ptr::null()), ffi::xmlFreeDoc).unwrap();
        let copy = xmlDocCopyNode(element.raw(), doc.get(), 1);
        xmlDocSetRootElement(doc.get(), copy);
        for declaration in element.ancestors().flat_map(Node::declarations) {
            // It declines a prefix that is declared already.
            xmlNewNs(copy, declaration.0.href, declaration.0.prefix);
        }
        let (language, base) =
            (xmlNodeGetLang(element.raw()), ffi::xmlNodeGetBase(ptr::null(), element.raw()));
        for (name, value) in [(c"xml:lang", language), (c"xml:base", base)] {
            if let Some(value) = ffi::Owned::new(value, ffi::tw_free) {
                xmlSetProp(copy, name.as_ptr(), value.get());
            }
        }
        let mut text = ptr::null_mut();
        xmlDocDumpMemoryEnc(doc.get(), &mut text, &mut 0, c"UTF-8".as_ptr());
        ffi::text(ffi::Owned::new(text, ffi::tw_free).unwrap().get()).into_owned()
    });
    text.split_once('\n').unwrap().1.trim_end().to_owned()
}

fn element(rng: &mut StdRng, depth: usize) -> String {
    let attributes: [&[&str]; 8] = [
        &[" xmlns='urn:d'", " xmlns='urn:e'", " xmlns=''"],
        &[" xmlns:a='urn:a2'", " xmlns:a='urn:b'"],
        &[" xmlns:z='urn:z'"],
        &[" xml:base='http://a.example/x/?a&amp;b'", " xml:base='y/'", " xml:base=''", " xml:base='a b'"],
        &[" v='&lt;&gt;&amp;\"&apos;é&#9;&#10;&#13;'", " v=''", " lang='no'"],
        &[" xml:lang='fr'", " xml:lang=''"],
        &[" a:v='1'"],
        &[" c:w='&t;'"],
    ];
    let contents = [
        "é \"'\t\n&#13;",
        "&lt;&amp;>",
        "<![CDATA[<]]>",
        "<!-- < -->",
        "<!---->",
        "<?p?>",
        "<?p <?>",
        "&t;",
        "&m;",
    ];
    let name = *["e", "a:e", "b:é", "c:e"].choose(rng).unwrap();
    let attributes: String = attributes
        .iter()
        .filter_map(|choices| choices.choose(rng).copied().filter(|_| rng.random_ratio(1, 4)))
        .collect();
    let content: String = (0..rng.random_range(0..4))
        .map(|_| match depth > 0 && rng.random() {
            true => element(rng, depth - 1),
            false => contents.choose(rng).unwrap().to_string(),
        })
        .collect();
    format!("<{name}{attributes}>{content}</{name}>")
}

#[test]
fn every_element_is_written_as_libxml2_writes_a_copy_of_it() {
    let rng = &mut StdRng::seed_from_u64(1);
    for _ in 0..500 {
        let xml = format!(
            "<!DOCTYPE r [<!ENTITY t 'text'><!ENTITY m '<i>x</i>'><!ATTLIST e given CDATA 'yes'>]>\
             <r xmlns:c='urn:c' xmlns:b='urn:b' xmlns:a='urn:a'>{}</r>",
            element(rng, 4)
        );
        let tree = Tree::parse(&xml, 10).unwrap();
        for element in walk(tree.roots().next().unwrap().0).filter_map(|(node, _)| node.element()) {
            let mut written = Vec::new();
            element.write_standalone(Content::All, &mut written);
            assert_eq!(String::from_utf8(written).unwrap(), by_copying(element.0), "{xml}");
        }
    }
}
