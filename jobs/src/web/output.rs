//! A log's text, in AWX's formats. It has no colours, and is never too long to be given.

use serde_json::{Value, json};

use super::message::{Answer, JSON, Reply, Request, TEXT, refuse};
use crate::log::Reader;

pub fn stdout(request: &Request, log: Reader) -> Answer {
    let by_default = if request.header("accept") == Some(JSON) { "json" } else { "txt" };
    match request.parameter("format").unwrap_or(by_default) {
        "txt" | "ansi" => Ok(Reply::streamed(TEXT, move |out| log.copy_text(out))),
        "txt_download" | "ansi_download" => {
            Ok(Reply::streamed(TEXT, move |out| log.copy_text(out))
                .with("content-disposition", "attachment; filename=\"run.txt\""))
        }
        "json" => lines(request, log),
        _ => Err(refuse(400, "The formats are txt, ansi, txt_download, ansi_download and json.")),
    }
}

/// A number below 0 counts from the end.
fn lines(request: &Request, log: Reader) -> Answer {
    let total = log.mark_before(log.len)?.line;
    let place =
        |line: i64| u64::try_from(line).unwrap_or(total.saturating_add_signed(line)).min(total);
    let start = request.number("start_line")?.map_or(0, place);
    let end = request.number("end_line")?.map_or(total, place);
    let first = log.first_from_line(start + 1)?.saturating_sub(1);
    Ok(Reply::streamed(JSON, move |out| {
        write!(
            out,
            r#"{{"range":{},"content":""#,
            json!({ "start": start, "end": end, "absolute_end": total })
        )?;
        log.scan(first..log.len, false, |item| {
            let (text, _) = log.text(item, u64::MAX)?;
            let wanted: String = text
                .split_inclusive('\n')
                .zip(item.start.line..)
                .filter(|(_, number)| (start..end).contains(number))
                .map(|(line, _)| line)
                .collect();
            let quoted = Value::from(wanted).to_string();
            out.write_all(&quoted.as_bytes()[1..quoted.len() - 1]).map(|()| item.end.line < end)
        })?;
        write!(out, "\"}}")
    }))
}
