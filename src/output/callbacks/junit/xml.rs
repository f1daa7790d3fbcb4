//! Test cases as a JUnit file.

use std::borrow::Cow;
use std::io::Result;

use quick_xml::Writer;
use quick_xml::escape::partial_escape;
use quick_xml::events::attributes::Attribute;
use quick_xml::events::{BytesDecl, BytesText, Event};

use crate::output::printable;

pub struct TestCase {
    pub name: String,
    pub class: String,
    pub milliseconds: u64,
    pub verdict: Verdict,
}

pub enum Verdict {
    Passed { output: String },
    Skipped { reason: String },
    Failure { message: String, output: String },
    Error { message: String, output: String },
}

type Xml = Writer<Vec<u8>>;

pub fn document(suite: &str, cases: &[&TestCase]) -> Result<Vec<u8>> {
    let count = |is_counted: fn(&Verdict) -> bool| {
        cases.iter().filter(|case| is_counted(&case.verdict)).count().to_string()
    };
    let errors = count(|verdict| matches!(verdict, Verdict::Error { .. }));
    let failures = count(|verdict| matches!(verdict, Verdict::Failure { .. }));
    let skipped = count(|verdict| matches!(verdict, Verdict::Skipped { .. }));
    let problems = [("disabled", "0"), ("errors", &errors), ("failures", &failures)];
    let tests = cases.len().to_string();
    let time = seconds(cases.iter().map(|case| case.milliseconds).sum());
    let totals = [("tests", tests.as_str()), ("time", &time)];
    let write_suite = |xml: &mut Xml| {
        let own = [("name", suite), ("skipped", &skipped)];
        let attributes = problems.into_iter().chain(own).chain(totals).map(attribute);
        let element = xml.create_element("testsuite").with_attributes(attributes);
        element
            .write_inner_content(|xml| cases.iter().try_for_each(|case| write_case(xml, case)))?;
        Ok(())
    };
    let mut xml = Writer::new_with_indent(Vec::new(), '\t', 1);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", None, None)))?;
    xml.create_element("testsuites")
        .with_attributes(problems.into_iter().chain(totals).map(attribute))
        .write_inner_content(write_suite)?;
    xml.get_mut().push(b'\n');
    Ok(xml.into_inner())
}

fn write_case(xml: &mut Xml, case: &TestCase) -> Result<()> {
    let (tag, message, text) = match &case.verdict {
        Verdict::Passed { output } => ("system-out", None, output),
        Verdict::Skipped { reason } => ("skipped", None, reason),
        Verdict::Failure { message, output } => ("failure", Some(message), output),
        Verdict::Error { message, output } => ("error", Some(message), output),
    };
    let write_verdict = |xml: &mut Xml| {
        let attributes = message.map(|message| [("message", message.as_str()), ("type", tag)]);
        xml.create_element(tag)
            .with_attributes(attributes.into_iter().flatten().map(attribute))
            .write_text_content(BytesText::from_escaped(partial_escape(allowed(text))))?;
        Ok(())
    };
    let time = seconds(case.milliseconds);
    let attributes = [("classname", case.class.as_str()), ("name", &case.name), ("time", &time)];
    xml.create_element("testcase")
        .with_attributes(attributes.map(attribute))
        .write_inner_content(write_verdict)?;
    Ok(())
}

fn attribute<'a>((name, value): (&'a str, &str)) -> Attribute<'a> {
    Attribute::from((name, Cow::from(allowed(value))))
}

/// XML has no way to hold control characters, or the last two of Unicode's first plane.
fn allowed(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

fn seconds(milliseconds: u64) -> String {
    format!("{}.{:03}", milliseconds / 1000, milliseconds % 1000)
}
