//! A log's text in AWX's formats. The text has no colours, and is served however long it is.

use serde_json::{Value, json};

use super::message::{JSON, Reply, Request, RouteResult, TEXT, error_reply};
use crate::log::Reader;

pub fn stdout(request: &Request, log: Reader) -> RouteResult {
    let default_format = if request.header("accept") == Some(JSON) { "json" } else { "txt" };
    match request.parameter("format").unwrap_or(default_format) {
        "txt" | "ansi" => Ok(Reply::streamed(TEXT, move |out| log.copy_text(out))),
        "txt_download" | "ansi_download" => {
            Ok(Reply::streamed(TEXT, move |out| log.copy_text(out))
                .with("content-disposition", "attachment; filename=\"run.txt\""))
        }
        "json" => line_range(request, log),
        _ => Err(error_reply(
            400,
            "The formats are txt, ansi, txt_download, ansi_download and json.",
        )),
    }
}

/// The lines from `start_line` to `end_line`, as JSON. A negative line number counts from the end.
fn line_range(request: &Request, log: Reader) -> RouteResult {
    let total = log.record_before(log.len)?.line;
    let absolute_line =
        |line: i64| u64::try_from(line).unwrap_or(total.saturating_add_signed(line)).min(total);
    let start = request.number("start_line")?.map_or(0, absolute_line);
    let end = request.number("end_line")?.map_or(total, absolute_line);
    let first = log.first_from_line(start + 1)?.saturating_sub(1);
    Ok(Reply::streamed(JSON, move |out| {
        write!(
            out,
            r#"{{"range":{},"content":""#,
            json!({ "start": start, "end": end, "absolute_end": total })
        )?;
        log.scan(first..log.len, false, |location| {
            let (text, _) = log.text(location, u64::MAX)?;
            let wanted: String = text
                .split_inclusive('\n')
                .zip(location.start.line..)
                .filter(|(_, number)| (start..end).contains(number))
                .map(|(line, _)| line)
                .collect();
            let quoted = Value::from(wanted).to_string();
            out.write_all(&quoted.as_bytes()[1..quoted.len() - 1]).map(|()| location.end.line < end)
        })?;
        write!(out, "\"}}")
    }))
}
