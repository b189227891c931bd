//! EN 16931 in its two syntaxes.

use super::*;

const UBL: &str = include_str!("../../../examples/events/invoice.ubl.xml");
const CII: &str = include_str!("../../../examples/events/invoice.cii.xml");

/// Every fact of the document and of the nodes that hang from it.
fn all_facts(document: &str) -> Vec<String> {
    let pattern = "{ tw:this ?p ?v BIND('' AS ?via) } UNION { tw:this ?via [ ?p ?v ] } FILTER(!isBlank(?v))";
    typed_rows(&mut lift(document), pattern, &["via", "p", "v"])
}

#[test]
fn both_syntaxes_give_the_same_bindings() {
    assert_eq!(all_facts(UBL), all_facts(CII));
    for document in [UBL, CII] {
        let mut event = lift(document);
        assert!(notifies(&mut event, documented("Invoices")));
        assert_eq!(event.id(), None);
        assert_facts(
            &mut event,
            &[
                ("inv:number", "2026-0117"),
                ("inv:issued", "2026-03-09"),
                ("inv:due", "2026-04-08"),
                ("inv:net", "999"),
                ("inv:tax", "249.75"),
                ("inv:signedTotal", "1248.75"),
                ("inv:orderReference", "PO-5531"),
                ("inv:iban", "DK0000000000000001"),
                ("inv:seller/inv:name", "Example Møbler ApS"),
                ("inv:buyer/inv:vatId", "SE000000000101"),
                ("inv:party/inv:country", "DK|SE"),
                ("inv:line/inv:amount", "219|780"),
                ("inv:line/inv:quantity", "4|6"),
                ("inv:line/inv:itemName", "Desk lamp|Oak desk"),
            ],
        );
    }
}

#[test]
fn a_credit_note_is_known_by_its_root_or_its_code() {
    let coded = |document: &str| document.replace(">380<", ">381<");
    let rooted = coded(UBL).replace("Invoiced", "Credited").replace("Invoice", "CreditNote");
    assert_eq!(all_facts(&rooted), all_facts(&coded(CII)));
    for document in [rooted.replace(">381<", "><"), coded(UBL), coded(CII)] {
        assert_facts(
            &mut lift(&document),
            &[
                ("a", "urn:triplewire:invoice:CreditNote|urn:triplewire:invoice:Document"),
                ("inv:total", "1248.75"),
                ("inv:signedTotal", "-1248.75"),
            ],
        );
    }
}

#[test]
fn a_negative_total_keeps_its_sign_unless_it_is_credited() {
    let negative = CII.replace("1248.75", "-1248.75");
    assert_eq!(values(&mut lift(&negative), "inv:signedTotal"), "-1248.75");
    assert_eq!(values(&mut lift(&negative.replace(">380<", ">381<")), "inv:signedTotal"), "1248.75");
}

#[test]
fn tax_is_in_the_currency_of_the_document() {
    let ubl =
        "<cac:TaxTotal><cbc:TaxAmount currencyID='DKK'>1863</cbc:TaxAmount></cac:TaxTotal><cac:TaxTotal>";
    let cii = "<ram:TaxTotalAmount currencyID='DKK'>1863</ram:TaxTotalAmount><ram:TaxTotalAmount ";
    for document in [
        UBL.replace("<cac:TaxTotal>", ubl),
        CII.replace("<ram:TaxTotalAmount ", cii),
        CII.replace(r#"<ram:TaxTotalAmount currencyID="EUR">249.75</ram:TaxTotalAmount>"#, ""),
    ] {
        assert_eq!(values(&mut lift(&document), "inv:tax"), "249.75");
    }
}

#[test]
fn sub_lines_are_not_lines() {
    let ubl = UBL
        .replace("</cac:InvoiceLine>\n  <cac:InvoiceLine>", "<cac:SubInvoiceLine>")
        .replace("</cac:InvoiceLine>", "</cac:SubInvoiceLine></cac:InvoiceLine>");
    let cii = CII.replace(">2</ram:LineID>", ">2</ram:LineID><ram:ParentLineID>1</ram:ParentLineID>");
    for document in [ubl, cii] {
        let facts =
            [("inv:line/inv:itemName", "Oak desk"), ("inv:line/inv:subLine/inv:itemName", "Desk lamp")];
        assert_facts(&mut lift(&document), &facts);
    }
}

#[test]
fn the_legal_name_outranks_the_trading_name() {
    let document = UBL.replacen(
        "<cac:Party>",
        "<cac:Party><cac:PartyName><cbc:Name>Desks</cbc:Name></cac:PartyName>",
        1,
    );
    let facts = [("inv:seller/inv:name", "Example Møbler ApS"), ("inv:seller/inv:tradingName", "Desks")];
    assert_facts(&mut lift(&document), &facts);
}

#[test]
fn an_envelope_changes_nothing() {
    for document in [UBL, CII] {
        let (_, root) = document.split_once("?>").unwrap();
        let wrapped = format!(
            "<StandardBusinessDocument xmlns='http://www.unece.org/cefact/namespaces/StandardBusinessDocumentHeader'>
               <StandardBusinessDocumentHeader/>{root}</StandardBusinessDocument>"
        );
        assert_eq!(all_facts(&wrapped), all_facts(document));
    }
}
